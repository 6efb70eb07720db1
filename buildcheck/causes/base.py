"""What a family of causes is made of, and what it may look at."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from buildcheck.model import kernels
from buildcheck.model.facts import Failure, Snapshot
from buildcheck.model.results import Grade, KernelResult, Kind
from buildcheck.workloads.likeness import Likeness

if TYPE_CHECKING:
    from buildcheck.facts.collect import Side
    from buildcheck.proof.scene import Scene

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
    likeness: Likeness = field(default_factory=Likeness)  # of the workload, if one was timed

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
    confirm: Callable[["Side"], str | None]  # the evidence that it took effect, or None
    lasting: bool = True  # once proven, later experiments run with it in place
    rewrites: bool = False  # it changes how the workload runs, and nothing about the build


@dataclass(frozen=True, kw_only=True)
class Suspect:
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
    as_lead: str | None = None  # the summary when it is the reference that suffers from it


@dataclass(frozen=True)
class Explanation:
    code: str
    title: str
    meaning: str
    proof: str
    remedy: str


def _nothing(_: object) -> Iterable[Suspect]:
    return ()


@dataclass(frozen=True)
class Family:
    explanations: tuple[Explanation, ...]
    detect: Callable[[Case], Iterable[Suspect]] = _nothing
    # These two may run MXNet to find their suspects: for the gap, and for the target alone.
    search_gap: Callable[["Scene"], Iterable[Suspect]] = _nothing
    search_gain: Callable[["Scene"], Iterable[Suspect]] = _nothing


def variables_arrived(wanted: Mapping[str, str | None]) -> Callable[["Side"], str | None]:
    """The confirmation for a change whose only visible effect is the environment itself."""

    def confirm(side: "Side") -> str | None:
        arrived = all(side.environ.get(name) == value for name, value in wanted.items())
        return f"the process saw the change to {', '.join(wanted)}" if arrived else None

    return confirm
