"""Reads evidence that someone pasted. It is never executed, and takes no fact from this machine."""

from pathlib import Path

from buildcheck.errors import TargetError
from buildcheck.model.facts import Snapshot


def read(path: Path | None, version: str | None) -> Snapshot:
    """`path` is None for standard input. `version` is for text that states none."""
    raise TargetError(f"{path or '-'} holds nothing recognisable; paste diagnose.py's output")
