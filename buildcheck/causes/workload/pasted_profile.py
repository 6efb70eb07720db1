"""Finds causes and open questions in the profiler's tables in pasted text."""

from collections.abc import Iterator
from dataclasses import replace

from buildcheck import wording
from buildcheck.causes.base import Case, Family, Suspect
from buildcheck.causes.build.pasted_pair import COMPARE
from buildcheck.causes.workload import layout
from buildcheck.model.facts import Snapshot
from buildcheck.model.operators import OperatorRow, OperatorTable
from buildcheck.model.remedies import running
from buildcheck.profiles import pasted

TELLING = 0.2  # of the gap, or of the time


def _title(row: OperatorRow) -> str:
    return f"{row.name} backward" if row.phase == "backward" else row.name


def _slower(table: OperatorTable, ratio: float) -> Suspect:
    rows = [row for row in table.rows if (row.share or 0) >= TELLING] or table.rows[:1]
    share = min(1, sum(row.share or 0 for row in rows))
    return Suspect(
        code="code-slower",
        summary=f"Its operators take {wording.times(ratio)} as long as in the other table; "
        f"{share:.0%} of the gap is in {wording.listing(map(_title, rows))}",
        subjects=tuple(row.name for row in rows),
        details=("The tables show where the time goes, and not why.",),
        fix=(running(COMPARE, "to find why, on their machine: "),),
        untimed="slowdown",
    )


def detect(case: Case) -> Iterator[Suspect]:
    if not (table := pasted.table(case.target, case.reference)):
        return
    if table.reference_seconds:
        if (ratio := table.target_seconds / table.reference_seconds) > 1 + case.margin:
            yield _slower(table, ratio)
    if (suspect := layout.transposing(table)) and suspect.unsettled:
        yield replace(suspect, predicts=(), alone=None, unsettled=None, untimed="slowdown")


def open_questions(target: Snapshot) -> Iterator[tuple[str, str]]:
    table = pasted.table(target, None)
    if table and table.reference_seconds is None and (table.rows[0].share or 0) >= TELLING:
        first = table.rows[0]
        why = "only another run can show whether that is slow"
        yield _title(first), f"it takes {first.share:.0%} of the operators' time; {why}"


FAMILY = Family(detect=detect)
