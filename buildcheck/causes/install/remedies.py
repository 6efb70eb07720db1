"""Loads what each run-time message means, and what to do about it, from `remedies.toml`."""

from functools import cache

import msgspec

from buildcheck import tables
from buildcheck.causes.base import Suspect
from buildcheck.model.remedies import Remedy, as_remedy, instead, running, together
from buildcheck.model.results import Kind
from buildcheck.targets import shell


class _Line(msgspec.Struct, forbid_unknown_fields=True):
    """One line of a fix that is more than plain words."""

    say: str = ""
    run: str | None = None  # the command that follows the words
    set: dict[str, str] = {}  # or the variables to set
    alternative: bool = msgspec.field(default=False, name="or")

    def remedy(self) -> Remedy:
        if self.run:
            made = running(self.run, self.say)
        elif self.set:
            made = together(shell.applying(self.set, {})).around(self.say)
        else:
            made = as_remedy(self.say)
        return instead(made) if self.alternative else made


class _Row(msgspec.Struct, forbid_unknown_fields=True):
    code: str  # of the finding
    summary: str
    fix: list[str | _Line]
    why: str | None = None
    kind: Kind = "blocker"


@cache
def by_problem() -> dict[str, Suspect]:
    return {
        name: Suspect(
            code=row.code,
            summary=row.summary,
            details=(row.why,) if row.why else (),
            fix=tuple(line if isinstance(line, str) else line.remedy() for line in row.fix),
            untimed=row.kind,
        )
        for name, row in tables.beside(__file__, dict[str, _Row]).items()
    }
