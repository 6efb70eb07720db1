"""Records the outcome of `buildcheck check`, rule by rule."""

from typing import Literal

from msgspec import Struct

from buildcheck.model.marks import Advice, Code, Foreign, Keyword, Sentence, Summary
from buildcheck.model.remedies import Remedy

RuleStatus = Literal["pass", "fail", "undecided", "skipped", "ignored"]


class Rule(Struct, frozen=True, kw_only=True):
    name: Keyword
    status: RuleStatus
    summary: Summary
    details: tuple[Sentence, ...] = ()
    fix: tuple[Advice, ...] = ()
    codes: tuple[Code, ...] = ()  # of the findings that keep it from passing, ignored or not
    remedies: tuple[Remedy, ...] = ()  # `fix` is their text

    @property
    def blocks(self) -> bool:
        return self.status in ("fail", "undecided")

    def explained(self) -> str:
        return "\n".join([self.summary, *self.details, *(f"Fix: {fix}" for fix in self.fix)])


class Gate(Struct, frozen=True, kw_only=True):
    outcome: Literal["pass", "fail", "undecided"]
    rules: tuple[Rule, ...] = ()
    policy_file: Foreign | None = None

    @property
    def passed(self) -> bool:
        return self.outcome == "pass"

    def __bool__(self) -> bool:
        """Make `assert result.gate` fail unless the gate passed."""
        return self.passed

    @property
    def headline(self) -> str:
        word = {"pass": "Passed", "fail": "Failed", "undecided": "Undecided"}[self.outcome]
        statuses = [rule.status for rule in self.rules]
        words = {"fail": "failed", "pass": "passed"}
        counts = (
            f"{statuses.count(status)} {words.get(status, status)}"
            for status in ("fail", "undecided", "pass", "ignored", "skipped")
            if status in statuses
        )
        return f"{word}: of {len(statuses)} rules, {', '.join(counts)}."

    def __repr__(self) -> str:
        """List the blocking rules in prose, since pytest shows the repr of a failed assertion."""
        blocking = (f"{r.status} {r.name}: {r.explained()}" for r in self.rules if r.blocks)
        return "\n".join([self.headline, *(text.replace("\n", "\n  ") for text in blocking)])
