"""The two sides as the experiments have left them, and how much of the gap is still open."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from buildcheck import wording
from buildcheck.causes.base import Case
from buildcheck.model.facts import Failure
from buildcheck.model.kernels import WORKLOAD
from buildcheck.model.results import Finding
from buildcheck.targets.launch import Changes
from buildcheck.targets.observe import MxnetSide
from buildcheck.timing.bench.statistics import SMALLEST_DIFFERENCE
from buildcheck.timing.lab import Lab
from buildcheck.timing.workloads import profiling
from buildcheck.timing.workloads.operator_mix import OperatorMix

OPEN_GAP = math.log(SMALLEST_DIFFERENCE)
RETIMING_PAIRS = 8
STAND_INS = 4


@dataclass
class Investigation:
    """Gaps are logarithms of time ratios, so that the shares of several causes add up."""

    lab: Lab
    target: MxnetSide
    reference: MxnetSide | None
    kernels: Sequence[str]  # the chosen kernels that ran
    kept: frozenset[str] = frozenset()
    gaps: dict[str, float] = field(default_factory=dict)
    mix: OperatorMix = field(default_factory=OperatorMix)
    pace: float = 0.0  # the workload's seconds per batch on the target, as first timed
    pinned: frozenset[str] = frozenset()  # variables that the workload sets itself
    unsure: set[str] = field(default_factory=set)  # open gaps that the noise may account for
    timed_gaps: dict[str, float] = field(default_factory=dict)  # as timed since the last change
    touched: set[str] = field(default_factory=set)  # variables that lasting changes have set
    tried: set[str] = field(default_factory=set)  # codes that have had their experiment
    proven: set[str] = field(default_factory=set)  # and those whose change helped the target
    ruled_out: list[Finding] = field(default_factory=list)
    not_tested: list[str] = field(default_factory=list)
    _estimated: bool = False  # gaps were reduced by arithmetic, and not timed since

    def __post_init__(self) -> None:
        self.original = self.target

    @property
    def case(self) -> Case:
        reference = self.reference.snapshot if self.reference else None
        return Case(self.target.snapshot, reference, on_gpu=self.target.launch.on_gpu)

    @property
    def one_file_system(self) -> bool:
        """Whether a path on one side means the same on the other."""
        return not self.reference or self.reference.launch.machine is self.target.launch.machine

    @cached_property
    def counts(self) -> profiling.Counts | None:
        timed = WORKLOAD in self.kernels
        return profiling.counts(self.lab.workload_runs, self.original) if timed else None

    @cached_property
    def contents(self) -> profiling.Contents | None:
        timed = WORKLOAD in self.kernels
        return profiling.contents(self.lab.workload_runs, self.original) if timed else None

    def gap(self, kernel: str) -> float:
        return self.gaps[kernel]

    def slow(self, predicted: Collection[str]) -> list[str]:
        """Those of these kernels on which the target is still behind."""
        if self.mix.touched_by(predicted):
            predicted = {*predicted, WORKLOAD}
        if self._estimated and any(name in predicted for name in self.gaps):
            self._retime()
        return [name for name in self.gaps if name in predicted]

    def certain_gaps(self) -> dict[str, float]:
        return {name: gap for name, gap in self.gaps.items() if name not in self.unsure}

    def among(self, preferred: Collection[str], possible: Collection[str]) -> list[str]:
        """A few of the chosen kernels to try a change on."""
        if WORKLOAD in self.kernels:
            return [WORKLOAD] if self.mix.touched_by(possible) else []
        usable = [name for name in self.kernels if name in possible]
        return [name for name in usable if name in preferred] or usable[:STAND_INS]

    def keep(self, changed: MxnetSide, on_target: bool, names: Collection[str]) -> None:
        if on_target:
            self.target = changed
        else:
            self.reference = changed
        self.touched |= set(names)

    def close(self, closed: Mapping[str, float]) -> None:
        left = {name: gap - closed.get(name, 0.0) for name, gap in self.gaps.items()}
        self.gaps = {name: gap for name, gap in left.items() if gap >= OPEN_GAP}
        self.timed_gaps = {n: gap for n, gap in self.timed_gaps.items() if not closed.get(n)}
        self._estimated = True

    def _retime(self) -> None:
        assert self.reference
        sides = [self.target, self.reference]
        title = "Timing what is left of the gap"
        results = self.lab.compare(sides, list(self.gaps), title, max_pairs=RETIMING_PAIRS)
        ratios = {name: r.ratio for name, r in results.items() if r.status != "on-par" and r.ratio}
        self.gaps = {n: math.log(r) for n, r in ratios.items() if math.log(r) >= OPEN_GAP}
        self.unsure = {name for name in self.gaps if results[name].status != "slower"}
        self.timed_gaps |= {n: max(0.0, math.log(r.ratio)) for n, r in results.items() if r.ratio}
        self._estimated = False

    def screen(
        self, changes: Changes, kernels: Sequence[str], recheck_above: float = math.inf
    ) -> dict[str, float] | Failure:
        """A quick look at what a change gains the target. It picks suspects, and proves nothing."""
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

    def rule_out(self, code: str, subjects: Sequence[str], reason: str) -> None:
        summary = f"{reason}: {wording.listing(subjects)}"
        self.ruled_out.append(
            Finding(
                code=code, kind="note", grade="measured", summary=summary, subjects=tuple(subjects)
            )
        )

    def untested(self, what: str) -> None:
        if what not in self.not_tested:
            self.not_tested.append(what)
