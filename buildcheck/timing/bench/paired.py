"""Times kernels on two sides in turn, in pairs of fresh processes, until each is settled."""

import random
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from statistics import median
from typing import Literal, Protocol

from buildcheck.model.facts import Failure
from buildcheck.model.results import KernelResult, Samples, Status
from buildcheck.progress import Progress, silent
from buildcheck.timing.bench import statistics

LONG_CALL, PLAIN_GAP = 0.1, 3  # a call this long, and this many times the other's, is timed once
# How many pairs an unsettled kernel gets when it does not look set to change the answer.
PATIENCE_IF_DECISIVE, PATIENCE_IF_DIFFERENT, PATIENCE_OTHERWISE = 12, 9, 6


class Skipped(Exception):
    """This side cannot run the kernel, through no fault."""


class Exhausted(Exception):
    """This process has no further block to give. Those that it gave count."""


class Failed(Exception):
    def __init__(self, failure: Failure) -> None:
        self.failure = failure


class Runner(Protocol):
    """One fresh process, off the CPU between calls."""

    def block(self, seconds: float) -> tuple[float, float]:
        """Seconds per call, and the cores kept busy."""


class Round(Protocol):
    """A fresh process for each side."""

    @property
    def runners(self) -> Sequence[Runner]: ...

    def prepare(self, kernel: str, verify: bool) -> Sequence[Skipped | Failed | None]:
        """Get every side ready for a kernel. Nothing is timed, so they may work at once."""


# What must be settled before timing stops: every kernel, every decisive one, or only one
# decisive kernel as slower with no other leaning the opposite way; that also gives up early.
Until = Literal["all", "decisive", "one-slower"]
FreshRound = Callable[[], AbstractContextManager[Round]]


@dataclass(frozen=True)
class Plan:
    kernels: Mapping[str, str]  # name: family
    decisive: Collection[str] = ()  # the kernels that the answer rests on; empty means all
    until: Until = "all"
    max_pairs: int = statistics.MAX_PAIRS
    block_seconds: float = 0.003
    title: str = "Timing"
    limit: float | None = None  # ask only whether any ratio exceeds this; `until` plays no part


@dataclass
class _Series:
    """One kernel on one side."""

    processes: list[tuple[float, ...]] = field(default_factory=list)
    cores: list[float] = field(default_factory=list)
    skipped: str | None = None
    failure: Failure | None = None

    def stop(self, problem: Skipped | Failed) -> None:
        if isinstance(problem, Failed):
            self.failure = problem.failure
        else:
            self.skipped = str(problem)

    def samples(self) -> Samples:
        busy = round(median(self.cores), 2) if self.cores else None
        return Samples(tuple(self.processes), busy, self.skipped, self.failure)


def _enough(blocks: Sequence[Sequence[float]]) -> bool:
    if len(blocks) == 1:
        return True
    fast, slow = sorted(map(min, blocks))
    # A slow build must not be slow to diagnose.
    return (slow > LONG_CALL and slow > PLAIN_GAP * fast) or statistics.blocks_agree(*blocks)


def _time_kernel(
    name: str, processes: Round, sides: Sequence[_Series], plan: Plan, rng: random.Random
) -> None:
    problems = processes.prepare(name, verify=not sides[0].processes)
    for side, problem in zip(sides, problems, strict=True):
        if problem:
            side.stop(problem)
    if any(problems):
        return
    blocks: list[list[float]] = [[] for _ in sides]
    try:
        for _ in range(statistics.MAX_BLOCKS):
            for index in rng.sample(range(len(sides)), len(sides)):
                seconds, cores = processes.runners[index].block(plan.block_seconds)
                blocks[index].append(seconds)
                sides[index].cores.append(cores)
            if _enough(blocks):
                break
    except (Skipped, Failed) as problem:
        sides[index].stop(problem)
        return
    except Exhausted:
        if not all(blocks):
            sides[index].stop(Skipped("it ended before one block was timed"))
            return
    paired = min(map(len, blocks))
    for side, timed in zip(sides, blocks, strict=True):
        side.processes.append(tuple(timed[:paired]))


def _wants_another(result: KernelResult, pairs: int, decisive: bool, answered: bool) -> bool:
    """Samples are spent only where the answer is still open."""
    if result.status != "inconclusive" or not result.ratio:
        return False
    differs = max(result.ratio, 1 / result.ratio) >= statistics.SMALLEST_DIFFERENCE
    if decisive:
        return differs or pairs < PATIENCE_IF_DECISIVE
    # A lone slow kernel changes the answer only while the decisive ones show no difference.
    matters = differs and result.ratio > 1 and not answered
    return matters or pairs < (PATIENCE_IF_DIFFERENT if differs else PATIENCE_OTHERWISE)


def _gain_decided(results: Sequence[KernelResult], pairs: int) -> bool:
    if all((result.ratio or 1) < statistics.SMALLEST_DIFFERENCE for result in results):
        return pairs >= statistics.MIN_PAIRS  # nothing promises a gain
    opposed = any(r.status == "inconclusive" and (r.ratio or 1) < 1 for r in results)
    return not opposed and any(result.status == "slower" for result in results)


def standings(
    results: Collection[KernelResult], limit: float, max_pairs: int
) -> dict[str, statistics.Standing]:
    """Where each timed kernel stands against a limit. `results` are all of one plan's."""

    def ratios(result: KernelResult) -> list[float]:
        sides = result.target_samples.seconds, result.reference_samples.seconds
        return list(map(statistics.pair_ratio, *sides))

    return {
        result.name: statistics.standing(ratios(result), limit, len(results), max_pairs)
        for result in results
        if result.ratio
    }


def _first_line(text: str) -> str:
    return text.partition("\n")[0]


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
            status, reason = "failed", f"on the {label}: {_first_line(side.failure.message)}"
    if status != "failed" and reference.processes and not (target.skipped or reference.skipped):
        ratios = list(map(statistics.pair_ratio, target.processes, reference.processes))
        found = statistics.estimate(ratios, len(plan.kernels), plan.max_pairs)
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
    fresh: FreshRound, plan: Plan, progress: Progress = silent, rng: random.Random | None = None
) -> dict[str, KernelResult]:
    """`fresh` starts the target and, if there is one, the reference."""
    rng = rng or random.Random()
    series: dict[str, list[_Series]] = {}
    results: dict[str, KernelResult] = {}
    unsettled, decisive = list(plan.kernels), plan.decisive or plan.kernels
    for pair in range(1, plan.max_pairs + 1):
        step = f"{plan.title}, round {pair}"
        progress(step, 0, len(unsettled))
        with fresh() as processes:
            for done, name in enumerate(rng.sample(unsettled, len(unsettled)), 1):
                sides = series.setdefault(name, [_Series() for _ in processes.runners])
                _time_kernel(name, processes, sides, plan, rng)
                results[name] = _result(name, sides, plan)
                progress(step, done, len(unsettled))
        if plan.limit:
            found = standings(results.values(), plan.limit, plan.max_pairs)
            unsettled = [name for name in found if found[name] == "open"]
            if not unsettled or "above" in found.values():
                break
            continue
        answered = any(results[name].status == "slower" for name in decisive)
        unsettled = [
            n for n in unsettled if _wants_another(results[n], pair, n in decisive, answered)
        ]
        if not set(unsettled) & set(plan.kernels if plan.until == "all" else decisive):
            break
        if plan.until == "one-slower" and _gain_decided([results[name] for name in decisive], pair):
            break
    return {name: results[name] for name in plan.kernels}
