"""All the runs of a workload in one diagnosis: a first run of each side, then runs by schedule."""

import contextlib
import dataclasses
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from buildcheck.errors import TargetError
from buildcheck.facts import messages
from buildcheck.model import variables
from buildcheck.model.messages import Message
from buildcheck.model.workload import WRITES, Method, Start, WorkloadRun
from buildcheck.progress import Progress, silent
from buildcheck.targets.launch import Launch
from buildcheck.targets.machines.machine import Machine
from buildcheck.targets.observe import MxnetSide
from buildcheck.targets.workloads.program import Program
from buildcheck.targets.workloads.script import Module
from buildcheck.targets.workloads.spec import UsersCode, Workload
from buildcheck.timing.bench.paired import Failed, Skipped, Work
from buildcheck.timing.workloads import schedule as scheduling
from buildcheck.timing.workloads.command import CommandProcess
from buildcheck.timing.workloads.overlap import room_to_start_together
from buildcheck.timing.workloads.process import Process, Refused
from buildcheck.timing.workloads.protection import Protection
from buildcheck.timing.workloads.schedule import IMPORT, FirstRun, Schedule

ROLES: tuple[Literal["target", "reference"], ...] = ("target", "reference")
SECOND_HANG = 30.0  # once one side has hung, the other is not waited for as long


@dataclass
class _Round:
    runs: "Runs"
    sides: Sequence[MxnetSide]
    stack: contextlib.ExitStack
    runners: list[Any] = field(default_factory=list)

    def prepare(self, kernel: str, verify: bool) -> list[Skipped | Failed | None]:
        problems = [self.runs.known_failure(side) for side in self.sides]
        if any(problems):
            return list(problems)
        for first in range(0, len(self.sides), 2):
            pair = _launched_alike(self.sides[first : first + 2])
            if together := self.runs.started_together(pair, self.stack):
                self.runners[first : first + 2] = together
                continue
            for index, side in enumerate(pair, first):
                try:
                    self.runners[index] = self.stack.enter_context(self.runs.started(side))
                except (Skipped, Failed) as problem:
                    self.runs.check_repeatable(side, problem)
                    return [problem if each == index else None for each in range(len(self.sides))]
        self.runs.repeated = True
        return list(problems)


class Runs(Work[MxnetSide]):
    def __init__(self, progress: Progress = silent) -> None:
        self.progress = progress
        self.schedule: Schedule | None = None
        self._first_outcomes: list[tuple[Launch, FirstRun | Failed]] = []
        self._protections: dict[Machine, Protection] = {}
        self._logs: list[tuple[Launch, str]] = []  # the end of what each first run printed
        self._count = 0
        self._announced: set[str] = set()
        self.skipped_launcher = False
        self._clashed = False  # starting the sides at once has failed
        self.repeated = False  # every side has been started a second time

    @property
    def first_runs(self) -> list[FirstRun]:
        return [seen for _, seen in self._first_outcomes if isinstance(seen, FirstRun)]

    @property
    def own_variables(self) -> frozenset[str]:
        return frozenset(name for seen in self.first_runs for name in seen.variables)

    def _writes(self, side: MxnetSide) -> Method | None:
        """None for a model, which writes nothing."""
        writes = isinstance(_workload(side), UsersCode)
        return self._protections[side.machine].method if writes else None

    def _process(self, side: MxnetSide) -> Process:
        self._count += 1
        workload = _workload(side)
        layer = self._protections[side.machine].new_layer(workload.entry(side.launch))
        if not isinstance(workload, Program):
            return Process(side, layer, self.progress)
        self.skipped_launcher |= workload.has_launcher and workload.skips_launcher(side.launch)
        return CommandProcess(side, layer, self.progress)

    def _run_and_lay_base(self, side: MxnetSide) -> FirstRun | Failed:
        """What a first run writes, such as a download, stays for the later ones if they can use it.

        A lock file or a checkpoint may stop them. So the side runs again, as the others will.
        """
        seen, wrote = self._run_first(side, keep=True)
        if not wrote or isinstance(seen, Failed):
            return seen
        again, _ = self._run_first(side, on_trial=True)
        seconds = _workload(side).seconds
        if isinstance(again, FirstRun) and scheduling.does_as_much(again, seen, seconds):
            return again
        self._protections[side.machine].drop_base()
        return seen

    def _run_first(
        self, side: MxnetSide, keep: bool = False, on_trial: bool = False
    ) -> tuple[FirstRun | Failed, bool]:
        """With whether its layer was kept. A failure `on_trial` may be the base layer's fault."""
        protection = self._protections[side.machine]
        seconds, patience = _workload(side).seconds, side.machine.timeout
        longest = patience + 5 * seconds
        failures = [seen.failure for _, seen in self._first_outcomes if isinstance(seen, Failed)]
        if on_trial or any(failure.kind == "hang" for failure in failures):
            patience = min(patience, SECOND_HANG)
        marker = scheduling.marker_of(self.first_runs, seconds) if self.first_runs else None
        enough = scheduling.enough(seconds, marker)
        with self._process(side) as process:
            try:
                seen = process.run_first(patience, longest=longest, enough=enough)
            except Failed as failed:
                if not on_trial:
                    protection.refuse_if_to_blame(failed.failure, process.worker.log)
                return failed, False
            self._logs.append((side.launch, process.worker.log))
            return seen, keep and protection.keep(process.layer)

    def try_out(self, side: MxnetSide, role: str) -> FirstRun | Failed:
        """A first run, which is not kept unless `get_ready` asks for it."""
        workload, fresh = _workload(side), side.machine not in self._protections
        if fresh:
            self._protections[side.machine] = Protection(side.launch)
        step = f"Starting {workload.title} on the {role}; it will run several times"
        if writes := self._writes(side):
            step += f", and {WRITES[writes]}"
        self.progress(f"Starting it again on the {role}" if step in self._announced else step)
        self._announced.add(step)
        seen = self._run_and_lay_base(side) if fresh else self._run_first(side)[0]
        if isinstance(seen, Refused) and isinstance(workload, Module) and role == "target":
            raise TargetError(
                f"{side.launch.python} cannot run {workload.name} ({seen.reason}); "
                "run buildcheck in the folder where `python -m` finds it"
            )
        return seen

    def get_ready(self, sides: Sequence[MxnetSide]) -> None:
        """Only the first sides that are compared get a first run. Later ones are like them."""
        if self._first_outcomes:
            return
        workload = _workload(sides[0])
        for role, side in zip(ROLES, sides, strict=False):
            seen = self.try_out(side, role)
            if isinstance(seen, FirstRun) and seen.first() is None:
                raise TargetError(
                    f"{_workload(side).title} ended, and {_did_nothing(side, seen)} in its own "
                    "process; name the script that does the work, with any arguments that it "
                    "needs after --"
                )
            self._first_outcomes.append((side.launch, seen))
        if self.first_runs:
            self.schedule = scheduling.plan(self.first_runs, workload.seconds)
            if self.schedule is None:
                raise TargetError(
                    f"{workload.title} neither ended nor came to a third batch in "
                    f"{self.first_runs[0].now:.0f} s; give it smaller batches, or raise --timeout"
                )

    def first_run_of(self, side: MxnetSide) -> FirstRun | None:
        outcomes = (seen for launch, seen in self._first_outcomes if launch is side.launch)
        return next((seen for seen in outcomes if isinstance(seen, FirstRun)), None)

    def known_failure(self, side: MxnetSide) -> Failed | None:
        outcomes = (seen for launch, seen in self._first_outcomes if launch is side.launch)
        return next((seen for seen in outcomes if isinstance(seen, Failed)), None)

    def warnings_of(self, side: MxnetSide) -> tuple[Message, ...]:
        log = next((log for launch, log in self._logs if launch is side.launch), "")
        return messages.warnings(log)

    def check_repeatable(self, side: MxnetSide, problem: Skipped | Failed) -> None:
        """A script that only our second start breaks is not broken, and nor is its build."""
        ran = any(launch is side.launch for launch, _ in self._first_outcomes)
        if self.repeated or not ran:
            return
        if isinstance(problem, Failed) and problem.failure.kind == "error":
            said = problem.failure.message.partition("\n")[0]
            raise TargetError(
                f"{_workload(side).title} ran once, but fails when started again ({said}); it "
                "must run repeatedly, and beside a paused copy: let it reuse its output folder, "
                "and hold no fixed port or lock"
            )

    def _beginning(self) -> tuple[Schedule, float, list[int | None]]:
        """The schedule, the seconds until a run is held, and the lengths of its loaders."""
        schedule = self.schedule
        assert schedule
        lead_in = max(seen.first(schedule.marker) or 0 for seen in self.first_runs)
        lengths = [loader.length for loader in self.first_runs[0].loaders]
        return schedule, lead_in + schedule.skip * schedule.pace, lengths

    def started_together(
        self, sides: Sequence[MxnetSide], stack: contextlib.ExitStack, watch: str | None = None
    ) -> list[Process] | None:
        """As `started`, with the runs left to `stack`. None if they must start one by one."""
        schedule, lead_in, lengths = self._beginning()
        apart = all(self._writes(side) in (None, "overlay") for side in sides)
        if (
            self._clashed
            or not apart
            or not room_to_start_together(sides, self.first_runs, lead_in)
        ):
            return None
        with contextlib.ExitStack() as trial:
            processes = [trial.enter_context(self._process(side)) for side in sides]
            if not Process.start_together(processes, schedule, lead_in, lengths, watch):
                self._clashed = True
                return None
            stack.push(trial.pop_all())
            return processes

    @contextlib.contextmanager
    def started(self, side: MxnetSide, watch: str | None = None) -> Iterator[Process]:
        """A run that is held before its first timed batch. Raises `Failed` or `Skipped`."""
        with self._process(side) as process:
            process.start(*self._beginning(), watch)
            yield process

    @contextlib.contextmanager
    def fresh_round(self, sides: Sequence[MxnetSide]) -> Iterator[_Round]:
        with contextlib.ExitStack() as stack:
            yield _Round(self, sides, stack, [None] * len(sides))

    def describe(self, sides: Sequence[MxnetSide]) -> WorkloadRun | None:
        if (schedule := self.schedule) is None or self.known_failure(sides[0]):
            return None
        used = [self._writes(side) for side in sides]  # the least safe is the one to state
        changed = [path for one in self._protections.values() for path in one.changed_files()]
        skipped = schedule.skip
        if schedule.marker == "step":  # the first update ends a batch
            skipped += 1
        ours, theirs = _workload(sides[0]), _workload(sides[-1])
        return WorkloadRun(
            title=ours.title,
            against_title=None if ours.words() == theirs.words() else theirs.title,
            unit=schedule.unit,
            boundary=schedule.boundary,
            skipped=skipped,
            per_block=schedule.batches,
            runs=self._count,
            starts=tuple(
                _start(role, seen, schedule)
                for role, (_, seen) in zip(ROLES, self._first_outcomes, strict=False)
                if isinstance(seen, FirstRun)
            ),
            own_variables=tuple(sorted(filter(variables.affects_speed, self.own_variables))),
            protection=next((method for method in reversed(WRITES) if method in used), None),
            changed_files=tuple(changed),
        )

    def close(self) -> None:
        for protection in self._protections.values():
            protection.report_changes()


def _workload(side: MxnetSide) -> Workload:
    assert side.launch.workload
    return side.launch.workload


def _did_nothing(side: MxnetSide, seen: FirstRun) -> str:
    if side.launch.other:
        return f"gave {side.snapshot.title} no network to run"
    return "ran no MXNet operator" if IMPORT in seen.marks else "never imported MXNet"


def _launched_alike(sides: Sequence[MxnetSide]) -> Sequence[MxnetSide]:
    """If one side of a command must go without its launcher, the other's time leaves it out too."""
    programs = [each for each in map(_workload, sides) if isinstance(each, Program)]
    if len({each.argv for each in programs}) != 1:
        return sides
    if not any(each.skips_launcher(s.launch) for each, s in zip(programs, sides, strict=True)):
        return sides
    changed = dataclasses.replace
    return [
        changed(side, launch=changed(side.launch, workload=changed(program, directly=True)))
        for side, program in zip(sides, programs, strict=True)
    ]


def _start(role: Literal["target", "reference"], seen: FirstRun, schedule: Schedule) -> Start:
    times = seen.marks[schedule.marker].times
    if schedule.whole:
        return Start(role, times[0])
    if schedule.marker != "step":
        return Start(role, times[0], times[1] - times[0])
    # An update ends its batch, which began with the last read before it, or a forward pass.
    reads = seen.marks["input"].times if "input" in seen.marks else ()
    begun = max((at for at in reads if at < times[0]), default=seen.first("forward") or times[0])
    return Start(role, min(begun, times[0]), max(times[0] - begun, 0) or None)
