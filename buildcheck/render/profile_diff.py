"""Two saved profiles compared, in the terminal."""

from buildcheck import wording
from buildcheck.model.profile_diff import Dump, ProfileDiff
from buildcheck.render import facts, operators
from buildcheck.render.page import Page

FORMS = {"trace": "a trace", "aggregate": "aggregate JSON", "table": "an aggregate table"}
CAUTION = (
    "Each dump is a single run, so noise cannot be told from a small difference. "
    "Where both builds still run, `buildcheck diagnose --workload` proves the cause."
)


def _described(dump: Dump) -> str:
    return f"{dump.name} ({FORMS[dump.form]} of {wording.count(dump.calls, 'operator call')})"


def headline(diff: ProfileDiff) -> str:
    if diff.ratio is None:
        return "No ratio: the table gives each dump's times as they are."
    leader = diff.operators.rows[0]
    if leader.share is None:
        return f"About level: SLOW takes {wording.times(diff.ratio)} as long as FAST."
    slower, faster = ("SLOW", "FAST") if diff.ratio > 1 else ("FAST", "SLOW")
    times = wording.times(max(diff.ratio, 1 / diff.ratio))
    opening = "The other way round: " if diff.ratio < 1 else ""
    where = "is" if leader.kind == "outside" else "is in"
    return (
        f"{opening}{slower} takes {times} as long as {faster}. "
        f"The largest part of the gap {where} {wording.operator(leader)}."
    )


def show(page: Page, diff: ProfileDiff, verbose: bool = False) -> None:
    page.paragraph(_described(diff.slow), "SLOW: ")
    page.paragraph(_described(diff.fast), "FAST: ")
    page.line()
    page.paragraph(headline(diff), style="bold")
    for note in diff.notes:
        page.paragraph(note, "-  ", style="yellow")
    facts.section(page, operators.table(diff.operators, verbose, ("SLOW ms", "FAST ms")))
    if verbose and (matched := operators.groupings(diff.operators, ("SLOW", "FAST"))).rows:
        facts.section(page, matched)
    page.line()
    page.paragraph(CAUTION, style="dim")
