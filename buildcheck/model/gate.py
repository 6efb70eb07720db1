"""The outcome of `buildcheck check`."""

from typing import Literal

from msgspec import Struct


class Gate(Struct, frozen=True, kw_only=True):
    outcome: Literal["pass", "fail", "undecided"]
