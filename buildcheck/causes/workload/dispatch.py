"""Finds a workload whose operators are so small that they cost more to call than to run."""

from collections.abc import Iterator

from buildcheck import wording
from buildcheck.causes.base import Change, Family, Search, Stage, Suspect
from buildcheck.causes.workload.rewriting import another_way
from buildcheck.causes.workload.timed import TimedWorkload
from buildcheck.model.kernels import WORKLOAD
from buildcheck.timing.workloads.profiling import Counts

# Of the time, counting only the bare calls. One graph also drops the script's own Python, so it
# is tried only where the calls alone are a large part.
FOR_HYBRIDIZING, FOR_ONE_GRAPH, PLAIN = 0.15, 0.35, 0.6
MANY_CALLS = 10
ONE_GRAPH = Change(
    "target",
    "running the same operators as one graph",
    {"BUILDCHECK_ONE_GRAPH": "1"},
    lambda side: "the graph was recorded from the script's own calls",
    lasting=False,
    rewrites=True,
)


def _suspect(workload: TimedWorkload, counts: Counts, change: Change, *fix: str) -> Suspect:
    share = counts.bare_share
    calls, waits = counts.each("operator"), counts.each("sync") / workload.pace
    often = f"{calls / workload.pace:,.0f} tiny operators a second"
    if workload.unit and calls >= MANY_CALLS:
        often = f"{calls:,.0f} tiny operators per {workload.unit}"
    details = [
        f"A call costs {counts.call_seconds * 1e6:.0f} microseconds here, however little it "
        f"computes. With gradients and waits, that is about {share:.0%} of the time."
    ]
    if waits * counts.sync_seconds >= share / 5:
        details.append(f"It waits for a result {waits:,.0f} times a second.")
        fix += ("and call asnumpy, asscalar or wait_to_read less often",)
    return Suspect(
        code="dispatch-bound",
        summary=f"The workload calls {often}, one by one",
        details=tuple(details),
        predicts=(WORKLOAD,),
        change=change,
        fix=fix,
        alone="slowdown",
        unsettled="measured" if share >= PLAIN else None,
    )


def search_gain(search: Search) -> Iterator[Suspect]:
    workload = search.workload
    if not workload or not (counts := workload.counts):
        return
    share = counts.bare_share
    if counts.unhybridized and share >= FOR_HYBRIDIZING:
        change = another_way(
            search,
            "BUILDCHECK_HYBRIDIZE",
            "hybridizing its blocks",
            lambda seen: (
                f"{wording.count(count, 'block')} then ran as a graph"
                if (count := seen.changes["hybridized"])
                else None
            ),
        )
        fix = "call hybridize() on the network and on the loss"
        suspect = _suspect(workload, counts, change, fix)
        yield suspect
        if suspect in search.notes.helped:
            return
    if share >= FOR_ONE_GRAPH:
        fix = "work on whole arrays in place of a Python loop, or put the loop in a HybridBlock"
        yield _suspect(workload, counts, ONE_GRAPH, f"{fix} and hybridize it")


FAMILY = Family(search_gain=search_gain, stage=Stage.WORKLOAD)
