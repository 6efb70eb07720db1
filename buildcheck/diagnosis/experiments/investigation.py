"""The two sides as the experiments have left them, and how much of the gap is still open."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from buildcheck import causes, wording
from buildcheck.causes.base import Case, Family, Suspect
from buildcheck.causes.build import blas, images, mkldnn
from buildcheck.causes.workload.timed import TimedWorkload
from buildcheck.diagnosis.experiments.samples import Samples
from buildcheck.facts.mkldnn_log import Primitive
from buildcheck.model import kernels as catalogue
from buildcheck.model.facts import Failure
from buildcheck.model.hotspots import GENERATED
from buildcheck.model.kernels import WORKLOAD
from buildcheck.model.results import Finding, KernelResult
from buildcheck.profiles.native import BLAS, JPEG, MKLDNN
from buildcheck.profiles.places import Place
from buildcheck.targets.launch import Changes
from buildcheck.targets.observe import MxnetSide
from buildcheck.timing.lab import Lab
from buildcheck.timing.workloads.operator_mix import OperatorMix
from buildcheck.timing.workloads.profiling import typical_seconds

RETIMING_PAIRS = 8
STAND_INS = 4
# The families whose suspects lie in one library, and where its time shows in the samples.
IN_A_LIBRARY = {blas.FAMILY: (BLAS,), mkldnn.FAMILY: (MKLDNN, GENERATED), images.FAMILY: (JPEG,)}
# The library that must run for a suspect to matter, and whether on the target.
NEEDS_TO_RUN = {
    "blas-slow": (BLAS, True),
    "blas-wrong-kernel": (BLAS, True),
    "blas-threads": (BLAS, True),
    "mkldnn-missing": (MKLDNN, False),
    "jpeg-slow": (JPEG, True),
}


@dataclass
class Gaps:
    """By kernel, logarithms of time ratios, so that the shares of several causes add up."""

    open: dict[str, float]
    smallest: float  # a gap under this is closed
    unsure: set[str] = field(default_factory=set)  # open gaps that the noise may account for
    timed: dict[str, float] = field(default_factory=dict)  # as timed since the last change
    estimated: bool = False  # `open` was reduced by arithmetic, and not timed since

    def certain(self) -> dict[str, float]:
        return {name: gap for name, gap in self.open.items() if name not in self.unsure}

    def close(self, parts: Mapping[str, float]) -> None:
        left = {name: gap - parts.get(name, 0.0) for name, gap in self.open.items()}
        self.open = {name: gap for name, gap in left.items() if gap >= self.smallest}
        self.timed = {name: gap for name, gap in self.timed.items() if not parts.get(name)}
        self.estimated = True

    def update(self, results: Mapping[str, KernelResult]) -> None:
        """Replaces the estimates with new timings."""
        ratios = {name: r.ratio for name, r in results.items() if r.status != "on-par" and r.ratio}
        self.open = {n: math.log(r) for n, r in ratios.items() if math.log(r) >= self.smallest}
        self.unsure = {name for name in self.open if results[name].status != "slower"}
        self.timed |= {n: max(0.0, math.log(r.ratio)) for n, r in results.items() if r.ratio}
        self.estimated = False


class BudgetSpent(Exception):
    """It ends the search for suspects."""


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
    samples: Samples | None = None  # of the sides as they now are
    timings: dict[str, KernelResult] = field(default_factory=dict)  # the latest of each kernel

    def __post_init__(self) -> None:
        self.original, self.first_samples = self.target, self.samples

    @property
    def case(self) -> Case:
        reference = self.reference.snapshot if self.reference else None
        return Case(self.target.snapshot, reference, on_gpu=self.target.launch.on_gpu, mix=self.mix)

    @property
    def margin(self) -> float:
        return self.lab.margin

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
        if self.samples and self.reference:
            self.samples = Samples(
                self.lab, self.target, self.reference, self.samples.obstacle, after_changes=True
            )

    def families(self) -> list[Family]:
        """Of the BLAS, MKLDNN and JPEG, the one that holds most of the gap is tried first."""
        families, samples = causes.families(self.case), self.samples
        for family, parts in IN_A_LIBRARY.items():
            if samples and sum(map(samples.share_in, parts)) > 0.5:
                first = min(map(families.index, IN_A_LIBRARY))
                families.insert(first, families.pop(families.index(family)))
        return families

    def worth_testing(self, suspect: Suspect) -> list[str]:
        """The slow kernels that it predicts, less those in which its library never ran."""
        slow = self.slow(suspect.predicts)
        if suspect.code not in NEEDS_TO_RUN:
            return slow
        part, on_target = NEEDS_TO_RUN[suspect.code]
        return self.running(part, slow, suspect.code, on_target)

    def running(
        self, part: str, kernels: Sequence[str], code: str, on_target: bool = True
    ) -> list[str]:
        samples = self.first_samples
        # A proven change may have moved the work, as switching MKLDNN off does.
        changed = self.target is not self.original if on_target else bool(self.touched)
        if not samples or changed:
            return list(kernels)
        running = [name for name in kernels if not samples.never_ran(part, name, on_target)]
        if kernels and not running and all(f.code != code for f in self.notes.ruled_out):
            self.rule_out(
                code, list(map(catalogue.title, kernels)), f"No sample fell in {part} code"
            )
        return running

    def places(self) -> list[Place]:
        self.slow(self.kernels)
        return self.places_of(self.gaps.certain())

    def places_of(self, gaps: Mapping[str, float]) -> list[Place]:
        if not self.samples:
            return []
        deciding = catalogue.deciding(gaps)
        found = [place for its in self.samples.places(gaps, self.timings).values() for place in its]

        def weight(place: Place) -> tuple[bool, float]:
            spot = place.hotspot
            return spot.kernel in deciding and spot.share >= 0.25, spot.share * gaps[spot.kernel]

        return sorted(found, key=weight, reverse=True)

    def share_in_file(self, side: MxnetSide, kernel: str, path: str) -> float | None:
        assert self.samples
        profiles = self.samples.profiles
        if side is not self.target:
            profiles = self.samples.take([side], {kernel: typical_seconds(self.timings[kernel])})
        if kernel not in profiles:
            return None
        return profiles[kernel][0].share(lambda spot: spot.path == path)

    def exporters(self, kernel: str, symbol: str) -> list[str]:
        assert self.samples and self.reference
        paths = list(self.samples.profiles[kernel][1].files)
        paths = [path for path in paths if path != self.reference.snapshot.library]
        return list(self.reference.machine.call("exporters", paths=paths, name=symbol))

    def gap(self, kernel: str) -> float:
        return self.gaps.open[kernel]

    def slow(self, predicted: Collection[str]) -> list[str]:
        if self.mix.touched_by(predicted):
            predicted = {*predicted, WORKLOAD}
        stale = self.gaps.estimated and any(name in predicted for name in self.gaps.open)
        if stale and not self.lab.spent:  # one pair would be worse than the estimate
            self._retime()
        return [name for name in self.gaps.open if name in predicted]

    def _retime(self) -> None:
        assert self.reference
        sides, names = [self.target, self.reference], list(self.gaps.open)
        title = "Timing what is left of the gap"
        results = self.lab.compare(sides, names, title, max_pairs=RETIMING_PAIRS)
        self.gaps.update(results)
        self.timings |= results

    def among(self, preferred: Collection[str], possible: Collection[str]) -> list[str]:
        if WORKLOAD in self.kernels:
            return [WORKLOAD] if self.mix.touched_by(possible) else []
        usable = [name for name in self.kernels if name in possible]
        return [name for name in usable if name in preferred] or usable[:STAND_INS]

    def screen(
        self, changes: Changes, kernels: Sequence[str], recheck_above: float = math.inf
    ) -> dict[str, float] | Failure:
        if self.lab.spent:
            raise BudgetSpent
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
