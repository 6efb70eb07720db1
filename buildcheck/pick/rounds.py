"""Times candidates against each other, a few at a time, so that memory stays bounded."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from buildcheck.errors import TargetError
from buildcheck.model import kernels
from buildcheck.model.facts import Failure
from buildcheck.pick.candidates import Candidate
from buildcheck.progress import Progress, silent
from buildcheck.targets.machines.channel import uninterrupted
from buildcheck.targets.observe import Side
from buildcheck.timing.bench import paired, statistics

MOST_AT_ONCE = 6  # processes
BLOCKS = 3  # for each process in a round: their median ignores one interruption


def _failure(sampled: paired.Sampled, side: int) -> Failure | None:
    for name, sides in sampled.items():
        if sides[side].skipped:
            return Failure("error", f"it cannot run {kernels.title(name)}: {sides[side].skipped}")
        if sides[side].failure:
            return sides[side].failure
    return None


def _log_ratios(sampled: paired.Sampled, side: int, other: int) -> list[float]:
    """Return the log of one side's time over the other's in each round, averaged over kernels."""
    ratios = (
        map(statistics.pair_ratio, sides[side].seconds, sides[other].seconds)
        for sides in sampled.values()
    )
    return [fmean(map(math.log, its)) for its in zip(*ratios, strict=False)]


def cannot_time_current(failure: Failure) -> TargetError:
    why = failure.message.partition("\n")[0]
    if failure.kind == "hang":
        return TargetError(f"today's set-up hangs ({why}); if it is only slow, raise --timeout")
    return TargetError(
        f"today's set-up cannot be timed ({why}); `buildcheck diagnose` says why, or name a "
        "wheel that runs as the TARGET, as in pip:mxnet==1.9.1"
    )


@dataclass
class RoundRunner:
    """Runs rounds within a budget. In a round, each of a few candidates gets a fresh process."""

    current: Candidate
    work: paired.Work[Side]
    plan: paired.Plan
    at_once: int = MOST_AT_ONCE
    budget: float | None = None
    progress: Progress = silent
    blocks: int = BLOCKS
    clock: Callable[[], float] = time.monotonic
    rounds: int = 0
    started: float | None = None

    def spent(self, part: float = 1.0) -> bool:
        """Tell whether that part of the budget has passed since the first round began."""
        if self.budget is None or self.started is None:
            return False
        return self.clock() - self.started >= part * self.budget

    def _sample(
        self,
        candidates: Sequence[Candidate],
        plan: paired.Plan,
        more: Callable[[paired.Sampled], bool],
    ) -> paired.Sampled | None:
        """Time the candidates and record their times. If one fails, record that and return None."""
        if self.started is None:
            self.started = self.clock()
        sides = [one.side for one in candidates]

        def unsettled(sampled: paired.Sampled, rounds: int) -> list[str]:
            failed = any(_failure(sampled, side) for side in range(len(candidates)))
            return list(plan.kernels) if not failed and more(sampled) else []

        plan = replace(plan, block_seconds=paired.block_length(sides, plan.block_seconds))
        sampled = paired.sample(sides, self.work, plan, unsettled)
        failures = {one: _failure(sampled, side) for side, one in enumerate(candidates)}
        if not any(failures.values()):
            by_side = [_log_ratios(sampled, side, 0) for side in range(len(sides))]
            for log_times in zip(*by_side, strict=True):
                self.rounds += 1
                with uninterrupted():  # a half-recorded round would link to no other
                    for candidate, log in zip(candidates, log_times, strict=True):
                        candidate.log_times[self.rounds] = log
            return sampled
        if failure := failures.pop(self.current, None):
            self._drop_skipped_kernels(sampled, candidates.index(self.current), failure)
        else:
            for candidate, failure in failures.items():
                candidate.failure = failure
        return None

    def _drop_skipped_kernels(self, sampled: paired.Sampled, side: int, failure: Failure) -> None:
        """Stop timing the kernels that the current set-up cannot run. Raise for any other fault."""
        families = self.plan.kernels
        kept = {name: families[name] for name, its in sampled.items() if not its[side].skipped}
        if not 0 < len(kept) < len(families):
            raise cannot_time_current(failure)
        self.plan = replace(self.plan, kernels=kept)

    def run(
        self, candidates: Sequence[Candidate], baseline: Candidate, title: str, part: float
    ) -> None:
        """Time each candidate once beside `baseline`, until that part of the budget is spent."""
        waiting = [one for one in candidates if one is not baseline]
        total = len(waiting)
        while (waiting := [one for one in waiting if not one.failure]) and not self.spent(part):
            self.progress(title, total - len(waiting), total)
            size = math.ceil(len(waiting) / math.ceil(len(waiting) / (self.at_once - 1)))
            # The baseline starts last, so that a candidate that cannot start wastes less.
            last = self.current if baseline.failure else baseline
            together = list(dict.fromkeys([*waiting[:size], last]))
            plan = replace(self.plan, max_pairs=1, max_blocks=self.blocks)
            if self._sample(together, plan, lambda _: False):
                del waiting[:size]

    def confirm(
        self,
        first: Candidate,
        second: Candidate,
        title: str,
        matters: Callable[[statistics.Estimate], bool],
        comparisons: int,
        max_pairs: int = statistics.MAX_PAIRS,
    ) -> statistics.Estimate | None:
        """Estimate the first's time over the second's on fresh samples, or None if either fails.

        Sampling goes on while no gap is shown and the interval still holds one that `matters`.
        """
        margin = self.plan.margin
        looks = None if self.budget or self.plan.open_ended else max_pairs
        max_pairs *= paired.patience(margin)

        def estimate(sampled: paired.Sampled) -> statistics.Estimate:
            ratios = [math.exp(log) for log in _log_ratios(sampled, 0, 1)]
            return statistics.estimate(ratios, comparisons, looks, margin)

        def more(sampled: paired.Sampled) -> bool:
            pairs, found = len(_log_ratios(sampled, 0, 1)), estimate(sampled)
            self.progress(title, 1, 1, pairs)
            still_open = found.status not in ("faster", "slower") and matters(found)
            return (still_open or pairs < statistics.MIN_PAIRS) and not self.spent()

        self.progress(title)
        most = statistics.MAX_PAIRS_FOR_BUDGET if self.budget else max_pairs
        sampled = self._sample([first, second], replace(self.plan, max_pairs=most), more)
        return estimate(sampled) if sampled else None
