"""Defines the document that `buildcheck profile-diff --json` prints."""

from typing import Literal

from msgspec import Struct

from buildcheck.model.marks import Foreign, Public
from buildcheck.model.operators import OperatorTable

Form = Literal["trace", "aggregate", "table"]


class Dump(Struct, frozen=True):
    name: Foreign
    form: Form
    complete: bool
    calls: int
    operator_seconds: float  # as the file has it, before any scaling


class ProfileDiff(Struct, frozen=True, kw_only=True):
    """In `operators`, the target is `slow` and the reference is `fast`, scaled to equal work."""

    format_version: Literal[1]
    buildcheck_version: Public
    slow: Dump
    fast: Dump
    ratio: float | None  # of their times for equal work; null when that cannot be told
    work: float | None  # how many times as much of it `slow` holds
    operators: OperatorTable
    notes: tuple[Foreign, ...] = ()
