"""The two sides as the experiments have left them, and how much of the gap is still open."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from buildcheck import wording
from buildcheck.causes.base import Case
from buildcheck.causes.workload.timed import TimedWorkload
from buildcheck.facts.mkldnn_log import Primitive
from buildcheck.model.facts import Failure
from buildcheck.model.kernels import WORKLOAD
from buildcheck.model.results import Finding, KernelResult
from buildcheck.targets.launch import Changes
from buildcheck.targets.observe import MxnetSide
from buildcheck.timing.bench.statistics import SMALLEST_DIFFERENCE
from buildcheck.timing.lab import Lab
from buildcheck.timing.workloads.operator_mix import OperatorMix

OPEN_GAP = math.log(SMALLEST_DIFFERENCE)
RETIMING_PAIRS = 8
STAND_INS = 4


@dataclass
class Gaps:
    """By kernel, logarithms of time ratios, so that the shares of several causes add up."""

    open: dict[str, float]
    unsure: set[str] = field(default_factory=set)  # open gaps that the noise may account for
    timed: dict[str, float] = field(default_factory=dict)  # as timed since the last change
    estimated: bool = False  # `open` was reduced by arithmetic, and not timed since

    def certain(self) -> dict[str, float]:
        return {name: gap for name, gap in self.open.items() if name not in self.unsure}

    def close(self, parts: Mapping[str, float]) -> None:
        left = {name: gap - parts.get(name, 0.0) for name, gap in self.open.items()}
        self.open = {name: gap for name, gap in left.items() if gap >= OPEN_GAP}
        self.timed = {name: gap for name, gap in self.timed.items() if not parts.get(name)}
        self.estimated = True

    def update(self, results: Mapping[str, KernelResult]) -> None:
        """Replaces the estimates with new timings."""
        ratios = {name: r.ratio for name, r in results.items() if r.status != "on-par" and r.ratio}
        self.open = {n: math.log(r) for n, r in ratios.items() if math.log(r) >= OPEN_GAP}
        self.unsure = {name for name in self.open if results[name].status != "slower"}
        self.timed |= {n: max(0.0, math.log(r.ratio)) for n, r in results.items() if r.ratio}
        self.estimated = False


@dataclass
class Notes:
    """What the experiments have covered so far."""

    tried: set[str] = field(default_factory=set)  # codes that have had their experiment
    proven: set[str] = field(default_factory=set)  # and those whose change helped the target alone
    ruled_out: list[Finding] = field(default_factory=list)
    not_tested: list[str] = field(default_factory=list)


@dataclass
class Investigation:
    """The families of causes see this as a `Search`, which describes what they share."""

    lab: Lab
    target: MxnetSide
    reference: MxnetSide | None
    kernels: Sequence[str]
    kept: frozenset[str]
    mix: OperatorMix
    workload: TimedWorkload | None
    gaps: Gaps
    notes: Notes = field(default_factory=Notes)
    touched: frozenset[str] = frozenset()

    def __post_init__(self) -> None:
        self.original = self.target

    @property
    def case(self) -> Case:
        reference = self.reference.snapshot if self.reference else None
        return Case(self.target.snapshot, reference, on_gpu=self.target.launch.on_gpu, mix=self.mix)

    @property
    def one_file_system(self) -> bool:
        return not self.reference or self.reference.launch.machine is self.target.launch.machine

    def keep(self, changed: MxnetSide, on_target: bool, names: Collection[str]) -> None:
        """Leaves a proven change to these variables in place for the later experiments."""
        if on_target:
            self.target = changed
        else:
            self.reference = changed
        self.touched |= frozenset(names)

    def gap(self, kernel: str) -> float:
        return self.gaps.open[kernel]

    def slow(self, predicted: Collection[str]) -> list[str]:
        if self.mix.touched_by(predicted):
            predicted = {*predicted, WORKLOAD}
        if self.gaps.estimated and any(name in predicted for name in self.gaps.open):
            self._retime()
        return [name for name in self.gaps.open if name in predicted]

    def _retime(self) -> None:
        assert self.reference
        sides, names = [self.target, self.reference], list(self.gaps.open)
        title = "Timing what is left of the gap"
        self.gaps.update(self.lab.compare(sides, names, title, max_pairs=RETIMING_PAIRS))

    def among(self, preferred: Collection[str], possible: Collection[str]) -> list[str]:
        if WORKLOAD in self.kernels:
            return [WORKLOAD] if self.mix.touched_by(possible) else []
        usable = [name for name in self.kernels if name in possible]
        return [name for name in usable if name in preferred] or usable[:STAND_INS]

    def screen(
        self, changes: Changes, kernels: Sequence[str], recheck_above: float = math.inf
    ) -> dict[str, float] | Failure:
        changed = self.target.changed(changes)
        title = f"Trying {wording.listing(changes, 1)}"
        gains: dict[str, float] = {}
        for _ in range(2):  # noise rarely fakes a gain twice
            results = self.lab.compare([self.target, changed], kernels, title, max_pairs=1)
            for name, result in results.items():
                if failure := result.reference_samples.failure:
                    return failure
                if skipped := result.reference_samples.skipped:
                    return Failure("error", skipped)
                gains[name] = min(gains.get(name, math.inf), math.log(result.ratio or 1))
            kernels = [name for name in kernels if gains[name] >= recheck_above]
            if not kernels:
                break
        return gains

    def quick_ratio(self, sides: Sequence[MxnetSide], kernel: str, title: str) -> float | None:
        return self.lab.compare(sides, [kernel], title, max_pairs=1)[kernel].ratio

    def trace(self, side: MxnetSide, kernels: Sequence[str]) -> dict[str, Primitive]:
        return self.lab.trace(side, kernels)

    def borrowed_blas(self) -> str | None:
        return self.lab.borrowed_blas(self.target)

    def was_tried(self, code: str) -> bool:
        return code in self.notes.tried

    def was_proven(self, code: str) -> bool:
        return code in self.notes.proven

    def rule_out(self, code: str, subjects: Sequence[str], reason: str) -> None:
        summary = f"{reason}: {wording.listing(subjects)}"
        self.notes.ruled_out.append(
            Finding(
                code=code, kind="note", grade="measured", summary=summary, subjects=tuple(subjects)
            )
        )

    def untested(self, what: str) -> None:
        if what not in self.notes.not_tested:
            self.notes.not_tested.append(what)
