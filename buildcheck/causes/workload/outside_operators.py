"""Names the Python lines and packages that hold a workload's time outside operators."""

from collections import defaultdict
from collections.abc import Sequence

from buildcheck import wording
from buildcheck.causes.base import Suspect
from buildcheck.causes.workload.timed import TimedWorkload
from buildcheck.model.operators import OperatorTable
from buildcheck.timing.workloads.profiling import Line

LARGE_PART = 0.3  # of the workload's time
WORTH_NAMING, LINES_SHOWN = 0.1, 3  # the first: of Python's own time


def _largest(seconds: dict[str, float], whole: float) -> dict[str, float]:
    ranked = sorted(seconds, key=lambda name: -seconds[name])[:LINES_SHOWN]
    return {name: seconds[name] / whole for name in ranked if seconds[name] >= WORTH_NAMING * whole}


def _holders(lines: Sequence[Line]) -> tuple[dict[str, float], dict[str, float]]:
    """Give the shares of the user's lines, and of the packages that they call."""
    by_line: dict[str, float] = defaultdict(float)
    by_package: dict[str, float] = defaultdict(float)
    for line in lines:
        if line.path:
            by_line[f"{line.path}, line {line.number}"] += line.seconds
        if line.package:
            by_package[line.package] += line.seconds
    whole = sum(line.seconds for line in lines)
    return _largest(by_line, whole), _largest(by_package, whole)


def suspect(table: OperatorTable, workload: TimedWorkload) -> Suspect | None:
    """Report the time outside operators, if it is large. The suspect may have no details."""
    outside = sum(row.target.seconds for row in table.rows if row.kind == "outside")
    share = outside / table.target_seconds
    if share < LARGE_PART:
        return None
    lines, packages = _holders(workload.lines)
    details = [f"{part:.0%} of Python's own time is at {line}." for line, part in lines.items()]
    if packages:
        inside = wording.listing(f"{name} ({part:.0%})" for name, part in packages.items())
        details.append(f"Of Python's own time, the packages that hold most are {inside}.")
    return Suspect(
        code="outside-operators",
        summary=f"{share:.0%} of the workload's time is outside operators, where no build helps",
        subjects=tuple(packages),
        details=tuple(details),
        code_names=tuple(packages),
        fix=("move that work out of the loop, into loader processes, or into MXNet's operators",),
    )
