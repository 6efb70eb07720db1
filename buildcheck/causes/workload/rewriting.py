"""What the workload's own causes share: an experiment that runs the script another way."""

from collections.abc import Callable

from buildcheck.causes.base import Change, Search
from buildcheck.targets.observe import MxnetSide
from buildcheck.timing.workloads import profiling


def another_way(
    search: Search,
    variable: str,
    description: str,
    took: Callable[[profiling.Contents], str | None],
) -> Change:
    """`probes/scripts/rewrites.py` reads the variable. `took` finds the change in such a run."""

    def confirm(side: MxnetSide) -> str | None:
        seen = search.workload.contents_on(side) if search.workload else None
        return took(seen) if seen else None

    # None lasts, so that each is measured by its cost to the script as it is.
    return Change("target", description, {variable: "1"}, confirm, lasting=False, rewrites=True)
