"""A rule makes one or more points. The worst that is not ignored is its status."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Literal

from buildcheck.model.gate import Rule, RuleStatus
from buildcheck.model.results import Finding

WORST_FIRST = ("fail", "undecided", "ignored", "pass", "skipped", "note")


@dataclass(frozen=True)
class Point:
    status: Literal["fail", "undecided", "pass", "skipped", "note"]
    text: str
    code: str | None = None  # ignoring this code waives the point
    details: tuple[str, ...] = ()
    fix: tuple[str, ...] = ()


def failing(finding: Finding) -> Point:
    return Point("fail", finding.summary, finding.code, finding.details, finding.fix)


def noting(finding: Finding) -> Point:
    return Point("note", f"{finding.summary} ({finding.code})")


def rule(name: str, points: Iterable[Point], ignore: Collection[str]) -> Rule:
    def status(point: Point) -> RuleStatus | Literal["note"]:
        waived = name in ignore or point.code in ignore
        return "ignored" if waived and point.status in ("fail", "undecided") else point.status

    first, *others = ranked = sorted(points, key=lambda point: WORST_FIRST.index(status(point)))
    overall = status(first)
    assert overall != "note", "a rule always makes a point that is more than a note"
    labels = {"ignored": "Ignored: ", "undecided": "Undecided: ", "note": "Note: "}
    details = list(first.details)
    for point in others:
        if point.status not in ("pass", "skipped"):
            details += [labels.get(status(point), "Also: ") + point.text, *point.details]
    fixes = [fix for point in ranked if status(point) == overall != "ignored" for fix in point.fix]
    return Rule(
        name=name,
        status=overall,
        summary=first.text,
        details=tuple(details),
        fix=tuple(dict.fromkeys(fixes)),
        codes=tuple(dict.fromkeys(point.code for point in ranked if point.code)),
    )
