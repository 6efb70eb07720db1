"""What a family of causes is made of, and what it may look at."""

import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Literal, Protocol

from buildcheck.causes.workload.timed import TimedWorkload
from buildcheck.facts.mkldnn_log import Primitive
from buildcheck.model import kernels
from buildcheck.model.facts import Failure, Snapshot
from buildcheck.model.messages import Message
from buildcheck.model.results import DEFAULT_MARGIN, Grade, KernelResult, Kind
from buildcheck.profiles.places import Place
from buildcheck.targets.launch import Changes
from buildcheck.targets.observe import MxnetSide
from buildcheck.timing.workloads.operator_mix import OperatorMix

GEMM_BOUND = kernels.named("network", "gemm", "dense", "conv", "rnn")
# Operators that are MXNet's own loops on every build.
NATIVE_LOOPS = kernels.named("array")
# A short stand-in for all the kernels, when nothing says where to look.
SENTINELS = kernels.named(
    "resnet-inference", "mlp", "record-iter", "gemm-large", "pooling", "elementwise", "dispatch"
)


@dataclass(frozen=True)
class Case:
    """The facts. Detection from these alone works on any saved result."""

    target: Snapshot
    reference: Snapshot | None
    results: Mapping[str, KernelResult] = field(default_factory=dict)
    on_gpu: bool = False  # where the kernels were timed
    mix: OperatorMix = field(default_factory=OperatorMix)  # of the workload, if one was timed
    messages: tuple[Message, ...] = ()  # the warnings that the workload printed on the target
    margin: float = DEFAULT_MARGIN  # that the results were judged by
    same_work: bool = True  # the sides run one program, in one framework

    @property
    def compares_builds(self) -> bool:
        """Only then may a gap that no experiment closed be laid to the build."""
        return self.same_work and self.target.framework == "mxnet"

    def failures(self) -> dict[str, Failure]:
        """The kernels that failed on the target, as it was examined or as it was timed."""
        timed = {name: result.target_samples.failure for name, result in self.results.items()}
        found = [*timed.items(), *self.target.checked_kernels.items()]
        return {name: failure for name, failure in found if failure and name != kernels.WORKLOAD}

    def lacks(self, feature: str) -> bool:
        """The reference has it, and the target surely does not."""
        has = self.reference is not None and self.reference.state(feature) == "on"
        return has and self.target.state(feature) == "off"


@dataclass(frozen=True)
class Change:
    """An experiment: give something to the target, or take it away from the reference."""

    side: Literal["target", "reference"]
    description: str
    variables: Mapping[str, str | None]
    confirm: Callable[[MxnetSide], str | None]  # the evidence that it took effect, or None
    lasting: bool = True  # once proven, later experiments run with it in place
    rewrites: bool = False  # it changes how the workload runs, and nothing about the build


@dataclass(frozen=True, kw_only=True)
class Suspect:
    """A possible cause. Its experiment and the timings decide which finding it becomes, if any."""

    code: str
    summary: str
    subjects: tuple[str, ...] = ()
    details: tuple[str, ...] = ()
    kernel_details: Mapping[str, str] = field(default_factory=dict)  # shown where it is proven
    kernel_subjects: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # likewise
    fix: tuple[str, ...] = ()
    predicts: tuple[str, ...] = ()  # the kernels that it would slow
    change: Change | None = None
    differs: bool = False  # it tells the sides apart, so it may explain a gap between them
    alone: Kind | None = None  # what it is if the change helps the target, gap or no gap
    untimed: Kind | None = None  # what it is on the facts alone; None is a mere guess
    needs_rebuild: bool = False
    unsettled: Grade | None = None  # a workload's slowdown, if no experiment settles it
    if_faster: str | None = None  # the summary when it is the reference that suffers from it


@dataclass(frozen=True)
class Explanation:
    """What `buildcheck explain` says about a finding's code."""

    code: str
    title: str
    meaning: str
    proof: str
    remedy: str


class Search(Protocol):
    """What a family may use of a running investigation, to find suspects by running MXNet."""

    @property
    def case(self) -> Case:
        """The facts, with the proven changes in place."""

    @property
    def target(self) -> MxnetSide:
        """With the proven changes in place, as is `reference`."""

    @property
    def reference(self) -> MxnetSide | None: ...

    @property
    def original(self) -> MxnetSide:
        """The target as the user has it."""

    @property
    def margin(self) -> float:
        """The smallest relative gap to report."""

    @property
    def one_file_system(self) -> bool:
        """Whether a path on one side means the same on the other."""

    @property
    def workload(self) -> TimedWorkload | None: ...

    @property
    def kernels(self) -> Sequence[str]:
        """The chosen kernels that ran."""

    @property
    def kept(self) -> frozenset[str]:
        """The variables that --keep-env protects."""

    @property
    def touched(self) -> frozenset[str]:
        """The variables that proven changes have set."""

    def slow(self, predicted: Collection[str]) -> list[str]:
        """Those of these kernels on which the target is still behind."""

    def gap(self, kernel: str) -> float:
        """How far behind it is on a slow kernel: the logarithm of the ratio of the times."""

    def among(self, preferred: Collection[str], possible: Collection[str]) -> list[str]:
        """A few of the chosen kernels to try a change on."""

    def screen(
        self, changes: Changes, kernels: Sequence[str], recheck_above: float = ...
    ) -> dict[str, float] | Failure:
        """A quick look at what a change gains the target. It picks suspects, and proves nothing."""

    def quick_ratio(self, sides: Sequence[MxnetSide], kernel: str, title: str) -> float | None:
        """The first side's time over the second's, from one pair of processes."""

    def trace(self, side: MxnetSide, kernels: Sequence[str]) -> dict[str, Primitive]:
        """For each kernel that MKLDNN serves, the primitive that it spends longest in."""

    def places(self) -> list[Place]:
        """Where the samples put what is left of the gap, the most telling first."""

    def running(self, part: str, kernels: Sequence[str], code: str) -> list[str]:
        """The kernels in which the target may run that library. With none, `code` is ruled out."""

    def share_in_file(self, side: MxnetSide, kernel: str, path: str) -> float | None:
        """The part of its time that a side spends in a file, by samples."""

    def exporters(self, kernel: str, symbol: str) -> list[str]:
        """The files that offer a symbol, of those that the reference ran a kernel with."""

    def borrowed_blas(self) -> str | None:
        """The path of an official wheel's OpenBLAS, on the target's machine."""

    def was_tried(self, code: str) -> bool: ...
    def was_proven(self, code: str) -> bool: ...
    def rule_out(self, code: str, subjects: Sequence[str], reason: str) -> None: ...
    def untested(self, what: str) -> None: ...


def _nothing(_: object) -> Iterable[Suspect]:
    return ()


class Stage(IntEnum):
    """When a family's experiments on the target alone run. `causes.MODULES` breaks ties."""

    WORKLOAD = 1  # first, to time the script as the user runs it
    FAULTS = 2
    TUNING = 3  # last, so that it is measured with the harmful settings gone


@dataclass(frozen=True)
class Family:
    """What a module of causes offers, as its `FAMILY`."""

    explanations: tuple[Explanation, ...]
    detect: Callable[[Case], Iterable[Suspect]] = _nothing
    # These two may run MXNet to find their suspects: for the gap, and for the target alone.
    search_gap: Callable[[Search], Iterable[Suspect]] = _nothing
    search_gain: Callable[[Search], Iterable[Suspect]] = _nothing
    stage: Stage = Stage.FAULTS
    cpu_only: bool = False  # it slows no kernel that runs on a GPU
    any_framework: bool = False  # it also applies to a target without MXNet


def worth_proving(margin: float) -> float:
    """The gain in a quick look that earns a full experiment, as a logarithm."""
    return math.log1p(0.8 * margin)


def variables_arrived(wanted: Mapping[str, str | None]) -> Callable[[MxnetSide], str | None]:
    """The confirmation for a change whose only visible effect is the environment itself."""

    def confirm(side: MxnetSide) -> str | None:
        arrived = all(side.environ.get(name) == value for name, value in wanted.items())
        return f"the process saw the change to {', '.join(wanted)}" if arrived else None

    return confirm
