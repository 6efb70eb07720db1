"""Reads a text TARGET once, since it may be a pipe, as collector output or else as a paste."""

import sys
from pathlib import Path
from typing import BinaryIO

from buildcheck.errors import TargetError
from buildcheck.facts import collected, collected_lines, pasted
from buildcheck.model.facts import Snapshot


def _read(stream: BinaryIO, ends: bool) -> bytes:
    """Reads past a paste's limit for a job's log: a file, or a pipe that shows collector lines."""
    data = stream.read(pasted.LIMIT + 1)
    if len(data) > pasted.LIMIT and (ends or collected_lines.are_in(data)):
        data += stream.read(collected.LIMIT_MB << 20)
    return data


def load(path: Path | None) -> bytes:
    """`path` is None for standard input."""
    if path:
        with path.open("rb") as stream:
            return _read(stream, path.is_file())
    if sys.stdin is None or sys.stdin.isatty():
        raise TargetError("nothing is piped to standard input; pipe the text in, or name a file")
    return _read(sys.stdin.buffer, False)


def of_one(path: Path | None, version: str | None) -> Snapshot:
    data = load(path)
    found = collected.nodes(data, path)
    return collected.only(found, path) if found else pasted.read(path, version, data)
