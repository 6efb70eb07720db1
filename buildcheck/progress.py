"""How long steps tell whoever is watching what they are doing."""

from typing import Protocol


class Progress(Protocol):
    def __call__(self, step: str, done: int = 0, total: int = 0, round_number: int = 0) -> None:
        """A step that repeats numbers its rounds from 1, and `done` starts again in each."""


def silent(step: str, done: int = 0, total: int = 0, round_number: int = 0) -> None:
    """Nobody is watching."""
