"""Times kernels on two sides in turn, in pairs of fresh processes, until each is settled."""

import random
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from statistics import median
from typing import Protocol

from buildcheck.bench import statistics
from buildcheck.model.facts import Failure
from buildcheck.model.results import KernelResult, Samples, Status
from buildcheck.progress import Progress, silent

BLOCKS = 3
LONG_CALL = 0.1  # a call this long averages out its own noise, so one block is enough


class Skipped(Exception):
    """This side cannot run the kernel, through no fault."""


class Failed(Exception):
    def __init__(self, failure: Failure) -> None:
        self.failure = failure


class Runner(Protocol):
    """One fresh process, off the CPU between calls."""

    def prepare(self, kernel: str, verify: bool) -> None: ...

    def block(self, seconds: float) -> tuple[float, float]:
        """Seconds per call, and the cores kept busy."""


FreshRunners = Callable[[], AbstractContextManager[Sequence[Runner]]]


@dataclass(frozen=True)
class Plan:
    kernels: Mapping[str, str]  # name: family
    decisive: Collection[str] = ()  # stop once these are settled; empty means all
    max_pairs: int = statistics.MAX_PAIRS
    block_seconds: float = 0.005
    verify: bool = True
    title: str = "Timing"


@dataclass
class _Series:
    """One kernel on one side."""

    processes: list[tuple[float, ...]] = field(default_factory=list)
    cores: list[float] = field(default_factory=list)
    skipped: str | None = None
    failure: Failure | None = None

    def samples(self) -> Samples:
        busy = round(median(self.cores), 2) if self.cores else None
        return Samples(tuple(self.processes), busy, self.failure)


def _time_kernel(
    name: str, runners: Sequence[Runner], sides: Sequence[_Series], plan: Plan, rng: random.Random
) -> None:
    blocks: list[list[float]] = [[] for _ in sides]

    def in_random_order(step: Callable[[int], None]) -> bool:
        for index in rng.sample(range(len(sides)), len(sides)):
            try:
                step(index)
            except Skipped as reason:
                sides[index].skipped = str(reason)
            except Failed as failed:
                sides[index].failure = failed.failure
        return not any(side.skipped or side.failure for side in sides)

    def prepare(index: int) -> None:
        runners[index].prepare(name, verify=plan.verify and not sides[index].processes)

    def time_block(index: int) -> None:
        seconds, cores = runners[index].block(plan.block_seconds)
        blocks[index].append(seconds)
        sides[index].cores.append(cores)

    if not in_random_order(prepare):
        return
    for _ in range(BLOCKS):
        if not in_random_order(time_block):
            return
        times = [min(side) for side in blocks]
        if max(times) > LONG_CALL and max(times) > 3 * min(times):
            break  # no noise hides such a gap, and a slow build must not be slow to diagnose
    for side, timed in zip(sides, blocks, strict=True):
        side.processes.append(tuple(timed))


def _result(name: str, sides: Sequence[_Series], plan: Plan) -> KernelResult:
    target, reference = sides[0], sides[1] if len(sides) > 1 else _Series()
    status: Status = "skipped"
    reason: str | None = "there is no second build to time it against"
    numbers = {}
    for label, side in (("reference", reference), ("target", target)):
        if side.skipped:
            reason = f"on the {label}: {side.skipped}"
    for label, side in (("reference", reference), ("target", target)):
        if side.failure:
            status, reason = "failed", f"on the {label}: {side.failure.message}"
    if status != "failed" and reference.processes:
        # Noise only ever adds time, so each process is judged by its best block.
        pairs = zip(target.processes, reference.processes, strict=True)
        found = statistics.estimate([min(a) / min(b) for a, b in pairs], len(plan.kernels))
        status, reason = found.status, None
        numbers = {"ratio": found.ratio, "low": found.low, "high": found.high}
    return KernelResult(
        name=name,
        family=plan.kernels[name],
        status=status,
        reason=reason,
        target_samples=target.samples(),
        reference_samples=reference.samples(),
        **numbers,
    )


def measure(
    fresh: FreshRunners, plan: Plan, progress: Progress = silent, rng: random.Random | None = None
) -> dict[str, KernelResult]:
    """`fresh` starts the target and, if there is one, the reference."""
    rng = rng or random.Random()
    series: dict[str, list[_Series]] = {}
    results: dict[str, KernelResult] = {}
    unsettled = list(plan.kernels)
    for pair in range(1, plan.max_pairs + 1):
        step = f"{plan.title}, round {pair}"
        progress(step, 0, len(unsettled))
        with fresh() as runners:
            for done, name in enumerate(rng.sample(unsettled, len(unsettled)), 1):
                sides = series.setdefault(name, [_Series() for _ in runners])
                _time_kernel(name, runners, sides, plan, rng)
                results[name] = _result(name, sides, plan)
                progress(step, done, len(unsettled))
        unsettled = [name for name in unsettled if results[name].status == "inconclusive"]
        if not set(unsettled) & set(plan.decisive or plan.kernels):
            break
    return {name: results[name] for name in plan.kernels}
