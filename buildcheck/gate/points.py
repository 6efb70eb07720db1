"""Combines a rule's points into its status, which is that of the worst point not ignored."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

from buildcheck.model.causes import cause
from buildcheck.model.gate import Rule, RuleStatus
from buildcheck.model.remedies import Fix, as_remedies, written
from buildcheck.model.results import Diagnosis, Finding

WORST_FIRST = ("fail", "undecided", "ignored", "pass", "skipped", "note")
RULES_WITH_BLOCKERS = ("libraries", "install", "results", "gpu")


@dataclass(frozen=True)
class Point:
    status: Literal["fail", "undecided", "pass", "skipped", "note"]
    text: str
    code: str | None = None  # ignoring this code waives the point
    details: tuple[str, ...] = ()
    fix: Fix = ()


def found(result: Diagnosis, code: str | None) -> list[Finding]:
    return [finding for finding in result.findings if finding.code == code]


def fix_for(result: Diagnosis, code: str | None) -> Fix:
    return tuple(fix for finding in found(result, code) for fix in finding.remedies)


def failing(finding: Finding) -> Point:
    return Point("fail", finding.summary, finding.code, finding.details, finding.remedies)


def noting(finding: Finding) -> Point:
    return Point("note", f"{finding.summary} ({finding.code})")


def of_findings(findings: Iterable[Finding], rule_name: str) -> Iterator[Point]:
    """Judge the findings that belong to a rule, by their causes. Leave blockers to `blockers`."""
    for finding in findings:
        its = cause(finding.code)
        if its.gate_rule != rule_name or finding.kind == "blocker":
            continue
        if its.gate_status == "fail":
            yield failing(finding)
        elif its.gate_status == "undecided":
            yield Point("undecided", finding.summary, finding.code, fix=finding.remedies)
        elif its.gate_status == "note":
            yield noting(finding)


def blockers(result: Diagnosis, rule_name: str) -> list[Point]:
    """Give a failing point for each of a rule's blockers. Every blocker belongs to some rule."""

    def owner(finding: Finding) -> str | None:
        if (named := cause(finding.code).gate_rule) in RULES_WITH_BLOCKERS:
            return named
        return "results" if finding.kernels else "imports"

    return [failing(f) for f in result.findings if f.kind == "blocker" and owner(f) == rule_name]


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
    remedies = tuple(dict.fromkeys(as_remedies(fixes)))
    return Rule(
        name=name,
        status=overall,
        summary=first.text,
        details=tuple(details),
        fix=written(remedies),
        remedies=remedies,
        codes=tuple(dict.fromkeys(point.code for point in ranked if point.code)),
    )
