"""Prints each fix once. The JSON keeps every finding's fix whole, for programs."""

from collections.abc import Sequence

from buildcheck.render.commands import action


class Fixes:
    """Remembers the fixes that one answer has given so far."""

    def __init__(self) -> None:
        self._given: dict[str, str] = {}

    def once(self, fix: Sequence[str], where: str) -> tuple[str, ...]:
        """A line that stands earlier gives way to `where` it stands, such as "as for 1"."""
        lines = []
        for line in fix:
            earlier = self._given.setdefault(action(line), where)
            lines.append(line if earlier == where else line.removesuffix(action(line)) + earlier)
        return tuple(dict.fromkeys(lines))
