"""Makes the experiments that run the user's script another way."""

from collections.abc import Callable

from buildcheck.causes.base import Change, Search
from buildcheck.targets.observe import Side
from buildcheck.timing.workloads import profiling


def another_way(
    search: Search,
    variable: str,
    description: str,
    took: Callable[[profiling.Contents], str | None],
) -> Change:
    """Make a change that sets `variable`, which `probes/scripts/rewrites.py` reads.

    `took` gives the evidence that the change took effect in such a run, or None.
    """

    def confirm(side: Side) -> str | None:
        seen = search.workload.contents_on(side) if search.workload else None
        return took(seen) if seen else None

    # These changes do not last, so each is measured by its cost to the script as it is.
    return Change("target", description, {variable: "1"}, confirm, lasting=False, rewrites=True)
