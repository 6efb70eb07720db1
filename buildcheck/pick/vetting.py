"""Whether a candidate may win: it must import as pip would install it, and compute rightly."""

from dataclasses import dataclass, field, replace
from functools import cached_property

from buildcheck.causes.base import Case
from buildcheck.causes.install import failures
from buildcheck.diagnosis import outputs
from buildcheck.model import kernels
from buildcheck.model.facts import Failure, Snapshot
from buildcheck.pick.heats import cannot_time_today
from buildcheck.pick.standings import Entry
from buildcheck.targets.launch import Launch, WorkerFailed
from buildcheck.targets.observe import MxnetSide, observe
from buildcheck.targets.replies import ModelOutputs
from buildcheck.targets.workloads.model import Model
from buildcheck.targets.workloads.spec import UsersCode
from buildcheck.timing.workloads import profiling
from buildcheck.timing.workloads.runs import Runs


def examine(launch: Launch, today: MxnetSide) -> MxnetSide:
    """A wheel is tried without buildcheck's repairs first, since the user will not have them."""
    side = observe(replace(launch, bridged=False))
    bridged = side.launch.bridged or today.launch.bridged  # the script may need them too
    return replace(side, launch=replace(side.launch, bridged=bridged))


def numpy_fix(build: Snapshot) -> tuple[str, ...]:
    suspects = failures.detect(Case(build, None))
    return next((each.fix for each in suspects if each.code == "numpy-incompatible"), ())


def import_failure(build: Snapshot) -> Failure | None:
    """An older NumPy is part of the advice. Another Python would not be the one that was timed."""
    failure = build.failure or (None if numpy_fix(build) else build.unbridged_failure)
    if failure is None:
        return None
    where = f"it does not import on Python {build.python_version}"
    return Failure(failure.kind, f"{where}: {failure.message}", failure.frames)


def miscomputed(build: Snapshot) -> Failure | None:
    for name, failure in build.checked_kernels.items():
        if failure and failure.kind != "error":  # an old release may lack an operator
            return Failure(failure.kind, f"{kernels.title(name)}: {failure.message}")
    return build.failure


@dataclass
class Vetter:
    today: MxnetSide
    runs: Runs
    doubts: set[str] = field(default_factory=set)  # what could not be compared, and why
    _todays: ModelOutputs | None = None
    _known: dict[Entry, Failure | None] = field(default_factory=dict)
    _nan: dict[Entry, bool] = field(default_factory=dict)

    def __call__(self, entry: Entry) -> Failure | None:
        if entry not in self._known:
            side = observe(entry.side.launch) if entry.turned else entry.side
            self._known[entry] = miscomputed(side.snapshot) or self._other_outputs(side)
        return self._known[entry]

    def finalist(self, entry: Entry) -> Failure | None:
        """It also runs a script again, which is too slow to do for every wheel."""
        if failure := self(entry):
            return failure
        if entry not in self._nan:
            changed = entry.build.wheel or entry.turned
            self._nan[entry] = bool(changed) and self._reads_nan(entry.side)
        if self._nan[entry] and not self._todays_nan:
            return Failure("wrong-result", "its outputs differ from today's: some are NaN")
        return None

    @cached_property
    def _todays_nan(self) -> bool:
        return self._reads_nan(self.today)

    def _reads_nan(self, side: MxnetSide) -> bool:
        if not isinstance(side.launch.workload, UsersCode):
            return False
        seen = profiling.contents(self.runs, side)
        return bool(seen and seen.values.get("nan"))

    def _other_outputs(self, side: MxnetSide) -> Failure | None:
        if not isinstance(model := side.launch.workload, Model):
            return None
        try:
            self._todays = self._todays or outputs.computed(model, self.today)
        except WorkerFailed as failed:
            raise cannot_time_today(failed.failure) from None
        try:
            found = outputs.judge(self._todays, outputs.computed(model, side), side.launch.on_gpu)
        except WorkerFailed as failed:
            return failed.failure
        if found.status == "differ":
            return Failure("wrong-result", f"its outputs differ from today's: {found.reason}")
        if found.status == "not-compared":
            self.doubts.add(f"some candidates' outputs: {found.reason}")
        return None
