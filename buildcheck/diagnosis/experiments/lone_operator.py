"""Finds the one operator that holds a gap which no cause explains, and times it by itself."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from buildcheck import wording
from buildcheck.causes.places import in_another_file
from buildcheck.diagnosis.experiments.experiment import PAIRS_FOR_GAIN
from buildcheck.diagnosis.experiments.investigation import Investigation
from buildcheck.model.kernels import WORKLOAD
from buildcheck.model.operators import OperatorRow, OperatorTable
from buildcheck.model.results import Experiment, Outcome
from buildcheck.profiles.places import Place
from buildcheck.targets import shell
from buildcheck.timing.workloads import profiling

MOST, REPRODUCED = 0.5, 0.25  # of the gap: in the table, and alone


def _leading(table: OperatorTable) -> list[OperatorRow]:
    """Give the forward and backward rows of the operator with the largest share."""
    by_name: dict[str, list[OperatorRow]] = {}
    for row in table.rows:
        if row.kind in ("operator", "fused") and row.ratio:
            by_name.setdefault(row.operators[0], []).append(row)
    return max(by_name.values(), key=_share, default=[])


def _share(rows: Sequence[OperatorRow]) -> float:
    return sum(row.share or 0 for row in rows)


def _alone(investigation: Investigation, name: str, gap_seconds: float) -> Experiment:
    assert investigation.sides.reference
    sides = [
        side.changed({"BUILDCHECK_ONLY_OPERATOR": name})
        for side in (investigation.sides.target, investigation.sides.reference)
    ]
    change = f"running {name} alone"
    timed = investigation.lab.compare(
        sides, [WORKLOAD], f"Experiment: {change}", max_pairs=PAIRS_FOR_GAIN
    )
    result = timed[WORKLOAD]
    outcome: Outcome = "not-applied"
    seen = result.reason or ""
    if result.ratio and result.low and result.high:
        lost = profiling.typical_seconds(result) * (1 - 1 / result.ratio)
        reproduced = result.status == "slower" and lost >= REPRODUCED * gap_seconds
        outcome = "proven" if reproduced else "inconclusive"
        span = f"{wording.figure(result.low)}-{wording.figure(result.high)}"
        seen = f"it takes {wording.times(result.ratio)} as long as on the reference ({span})"
        if result.status == "slower" and not reproduced:
            seen += ", which loses too little time to account for the gap"
    return Experiment(
        change=change,
        side="target",
        takes_away=False,
        outcome=outcome,
        confirmation=seen,
        command=shell.comparing(investigation.request, sides[0].launch, sides[1].launch, []),
    )


def _table(investigation: Investigation, gap: float) -> OperatorTable | None:
    """Profile with the proven changes in place, so that what they explain is not counted again."""
    assert investigation.sides.reference and investigation.workload
    if not investigation.sides.touched:
        return investigation.mix.table
    pace = investigation.workload.pace
    paces = [pace, pace / math.exp(gap)]
    table = profiling.operators(
        investigation.lab.workload_runs,
        [investigation.sides.target, investigation.sides.reference],
        paces,
    )
    return None if isinstance(table, str) else table


@dataclass(frozen=True)
class LoneOperator:
    name: str
    title: str
    ratio: float
    share: float  # of what was left of the gap
    experiment: Experiment


def find(investigation: Investigation, gap: float, places: Sequence[Place]) -> LoneOperator | None:
    """Find the operator that holds most of the gap, if any, and time it alone."""
    its = [place for place in places if place.hotspot.kernel == WORKLOAD]
    in_libraries = sum(place.hotspot.share for place in its if in_another_file(place))
    # Where libraries hold most of the gap, naming them says more than naming an operator.
    if in_libraries >= MOST or investigation.lab.spent:
        return None
    table = _table(investigation, gap)
    rows = _leading(table) if table else []
    if not table or not table.reference_seconds or _share(rows) < MOST:
        return None
    name, ours = rows[0].operators[0], sum(row.target.seconds for row in rows)
    ratio = ours / sum(row.reference.seconds for row in rows if row.reference)
    # After other changes the table's own scale is unknown, and only the ratio counts.
    gap_seconds = (
        0.0 if investigation.sides.touched else table.target_seconds - table.reference_seconds
    )
    title = f"{name}, with its backward pass," if len({row.phase for row in rows}) > 1 else name
    alone = _alone(investigation, name, gap_seconds)
    return LoneOperator(name, title, ratio, min(1.0, _share(rows)), alone)
