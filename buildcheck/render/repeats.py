"""Prints each fix once. The JSON keeps every finding's fix whole, for programs."""

from collections.abc import Sequence

from msgspec.structs import replace

from buildcheck.model.remedies import Manual, Remedy


class Fixes:
    """Remembers the fixes that one answer has given so far."""

    def __init__(self) -> None:
        self._given: dict[tuple[str, str], str] = {}

    def once(self, remedies: Sequence[Remedy], where: str) -> tuple[Remedy, ...]:
        """Replace each fix already given with a reference. `where` is this place's: "as for 1"."""
        lines = []
        for remedy in remedies:
            earlier = self._given.setdefault((remedy.body, remedy.after), where)
            if earlier != where:
                remedy = replace(remedy, actions=(Manual(earlier),), after="")
            lines.append(remedy)
        return tuple(dict.fromkeys(lines))
