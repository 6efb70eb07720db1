"""Profiles a workload in untimed runs, to show what its batches consist of."""

import contextlib
import math
from collections.abc import Sequence
from statistics import median
from typing import Any

import msgspec
from msgspec import Struct

from buildcheck.facts import mkldnn_log
from buildcheck.model.operators import OperatorTable
from buildcheck.model.results import KernelResult
from buildcheck.profiles import matching, profile
from buildcheck.targets.observe import Side
from buildcheck.targets.workloads.program import Program
from buildcheck.timing.bench.paired import Exhausted, Failed, Skipped
from buildcheck.timing.bench.statistics import MIN_BLOCKS
from buildcheck.timing.workloads.process import ENDED_SOONER
from buildcheck.timing.workloads.runs import Runs
from buildcheck.timing.workloads.schedule import Loader

SCANNED_CALLS = 200  # where a batch is one call or so, this many stand for the loop
TROUBLES = (Failed, Skipped, Exhausted)


class Counts(Struct, frozen=True):
    """Holds event counts and loader waits, summed over `batches`, which took `seconds`."""

    batches: int
    seconds: float
    events: dict[str, int]
    loaders: tuple[Loader, ...]
    unseen_input: bool = False  # it also reads data where Python cannot tell how long that takes
    unhybridized: dict[str, int] = {}  # calls of blocks that could be hybridized, by class
    call_seconds: float = 0.0  # what one operator call on one number costs in that process
    gradient_seconds: float = 0.0  # what its backward pass adds
    sync_seconds: float = 0.0  # and a wait for its result

    @property
    def saw_all_input(self) -> bool:
        return any(loader.waited for loader in self.loaders) and not self.unseen_input

    @property
    def waiting_share(self) -> float:
        return min(1.0, sum(loader.waited for loader in self.loaders) / self.seconds)

    def each(self, kind: str) -> float:
        return self.events.get(kind, 0) / self.batches

    @property
    def bare_share(self) -> float:
        """Estimate the share of the time that the same calls would take on single numbers."""
        costs = {
            "operator": self.call_seconds,
            "recorded": self.gradient_seconds,
            "sync": self.sync_seconds,
        }
        return min(
            1.0, sum(self.events.get(k, 0) * cost for k, cost in costs.items()) / self.seconds
        )


class Contents(Struct, frozen=True):
    values: dict[str, int]  # how many of each kind went into operators
    changes: dict[str, int]  # what a rewrite has changed

    def share(self, kind: str, of: str = "all") -> float:
        return self.values.get(kind, 0) / (self.values.get(of) or 1)


class Line(Struct, frozen=True):
    """Holds Python's time at one of the user's lines, without its waits for operators."""

    path: str | None
    number: int
    package: str | None  # the innermost that the line had called
    seconds: float


def _watched(runs: Runs, sides: Sequence[Side], watch: str) -> list[dict[str, Any]]:
    """Run the sides in turn under `watch`. Return their reports, with `batches` and `seconds`."""
    assert runs.schedule
    batches, blocks = runs.schedule.batches, min(runs.schedule.blocks, MIN_BLOCKS)
    with contextlib.ExitStack() as stack:
        processes = runs.started_together(sides, stack, watch) or [
            stack.enter_context(runs.started(side, watch)) for side in sides
        ]
        timed = [[process.run(batches).seconds for process in processes] for _ in range(blocks)]
        return [
            {**process.report(), "batches": batches * blocks, "seconds": batches * sum(its)}
            for process, its in zip(processes, zip(*timed, strict=True), strict=True)
        ]


def is_watchable(side: Side) -> bool:
    """Tell whether we can watch inside a side's workload. A command is seen only from outside."""
    return not isinstance(side.launch.workload, Program)


def counts(runs: Runs, side: Side) -> Counts | None:
    if not is_watchable(side) or not runs.affords_untimed_runs:
        return None
    runs.progress("Counting the workload's calls and waits")
    with contextlib.suppress(*TROUBLES):
        return msgspec.convert(_watched(runs, [side], "counts")[0], Counts)
    return None


def lines(runs: Runs, side: Side) -> list[Line]:
    if not runs.affords_untimed_runs:
        return []
    runs.progress("Sampling the workload's Python lines")
    with contextlib.suppress(*TROUBLES):
        return msgspec.convert(_watched(runs, [side], "lines")[0]["lines"], list[Line])
    return []


def contents(runs: Runs, side: Side) -> Contents | None:
    if not is_watchable(side):
        return None
    runs.progress("Scanning the workload's arrays")
    assert runs.schedule
    few = 2 if runs.schedule.unit == "batch" else SCANNED_CALLS
    with contextlib.suppress(*TROUBLES), runs.held(side, "contents") as process:
        process.run(min(few, runs.schedule.batches))
        return msgspec.convert(process.report(), Contents)
    return None


def costliest_primitive(runs: Runs, side: Side) -> mkldnn_log.Primitive | None:
    assert runs.schedule
    logging = side.changed(mkldnn_log.SWITCHES)
    with contextlib.suppress(*TROUBLES), runs.held(logging) as process:
        process.run(runs.schedule.batches)
        return mkldnn_log.parse(process.worker.log).costliest
    return None


def typical_seconds(timed: KernelResult) -> float:
    return math.exp(median(math.log(median(run)) for run in timed.target_samples.seconds))


def operators(runs: Runs, sides: Sequence[Side], paces: Sequence[float]) -> OperatorTable | str:
    """Build the operator table, or say why not. `paces` are each side's unprofiled seconds."""
    if not all(map(is_watchable, sides)):
        return "a command is seen only from outside"
    if any(side.launch.other for side in sides):
        return "only MXNet's are profiled"
    if not runs.affords_untimed_runs:
        return "the budget was spent"
    runs.progress("Profiling the workload")
    assert runs.schedule
    unbulked = [side.changed(matching.UNBULKED) for side in sides]
    try:
        reports = _watched(runs, unbulked, "profile")
    except Failed as failed:
        runs.failures.append(failed.failure)
        return f"with the profiler on: {failed.failure.message.splitlines()[0]}"
    except (Skipped, Exhausted):
        return ENDED_SOONER
    profiles = [
        # The trace's own span includes the pauses between blocks.
        msgspec.structs.replace(profile.from_trace(report), elapsed=report["seconds"]).per(
            report["batches"], pace
        )
        for report, pace in zip(reports, paces, strict=True)
    ]
    if not all(one.operators for one in profiles):
        return "the profiler recorded no operator; a build may be compiled without it"
    return matching.table(profiles[0], profiles[1] if profiles[1:] else None, runs.schedule.unit)
