"""Reads a text TARGET once, since it may be a pipe, as collector output or else as a paste."""

import sys
from pathlib import Path
from typing import BinaryIO

from buildcheck.errors import TargetError
from buildcheck.facts import collected, collected_lines
from buildcheck.model.facts import Snapshot

PASTE_BYTES = 10 << 20


def _read(stream: BinaryIO, ends: bool) -> bytes:
    """A job's log may be far longer than a paste. A pipe may never end, so it must show it soon."""
    data = stream.read(PASTE_BYTES + 1)
    if len(data) > PASTE_BYTES and (ends or collected_lines.are_in(data)):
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


def as_paste(data: bytes, path: Path | None, version: str | None) -> Snapshot:
    from buildcheck.facts.pasted import decoding, merging, unwrapping  # slow to import

    name = str(path or "standard input")
    if len(data) > decoding.LIMIT:
        advice = f"keep only {decoding.WHAT_TO_PASTE}"
        raise TargetError(f"{name} is over the limit of {decoding.LIMIT_MB} MB; {advice}")
    text = unwrapping.unwrap(decoding.decode(data, name))
    return merging.snapshot(text, version, name, spec=str(path or "-"))


def of_one(path: Path | None, version: str | None) -> Snapshot:
    data = load(path)
    found = collected.nodes(data, path)
    return collected.only(found, path) if found else as_paste(data, path, version)
