"""One run of the workload, which `probes/scripts/workload.py` holds between requests."""

import re
from collections.abc import Sequence
from typing import Any

import msgspec

from buildcheck.facts.failures import failure_of, wrong_load
from buildcheck.model.facts import FRAMEWORK_TITLES, Failure
from buildcheck.progress import Progress
from buildcheck.targets.launch import Launch, Layer, Worker, ask
from buildcheck.targets.observe import MxnetSide
from buildcheck.targets.replies import Block, ScriptFailure, ScriptState
from buildcheck.timing.bench.paired import Exhausted, Failed, Skipped
from buildcheck.timing.workloads import start_up
from buildcheck.timing.workloads.schedule import FirstRun, Schedule

ENDED_SOONER = "the script ended sooner than in its first run; does it resume from a checkpoint?"
LAST_WORDS = 3
LAST_LOOK_SECONDS = 5.0
SLACK = 20  # an experiment may slow a block this many times over


class Refused(Failed):
    """This side does not take the model, or has no such module. `reason` says what is wrong."""

    def __init__(self, failure: Failure, reason: str) -> None:
        super().__init__(failure)
        self.reason = reason


def _error_line(text: str) -> str:
    """An MXNetError's own words follow a native stack trace, or precede one."""
    line = failure_of({"error": text}).message
    return re.sub(r"\[\d\d:\d\d:\d\d\] \S+: ", "", line) or text.strip()[:400]


def last_words(log: str) -> list[str]:
    return [line.strip()[:300] for line in log.splitlines() if line.strip()][-LAST_WORDS:]


def _failure(failed: ScriptFailure, log: str) -> Failure:
    """The first line says what happened, and any others where."""
    places = [f"at {place}" for place in failed.places]
    if failed.status is not None:
        ending = f"it exited with status {failed.status}"
        return Failure("error", "\n".join([ending, *last_words(log)]))
    return Failure("error", "\n".join([_error_line(failed.error), *places]))


class Process:
    runs_below = False  # the worker only starts what is timed

    def __init__(self, side: MxnetSide, layer: Layer, progress: Progress) -> None:
        self.side, self.layer, self._progress = side, layer, progress
        self.worker = Worker(self._launch(), layer)
        self._schedule, self._blocks = Schedule(""), 0

    def _launch(self) -> Launch:
        return self.side.launch

    def _wanted_library(self) -> str | None:
        return self.side.launch.wanted_library

    def __enter__(self) -> "Process":
        return self

    def __exit__(self, *exception: object) -> None:
        self.worker.close()

    def _ask(self, more_seconds: float = 0, **arguments: Any) -> tuple[ScriptState, Any]:
        """How the script stands, and the whole answer, whose other fields depend on the request."""
        timeout = self.side.machine.timeout + more_seconds
        [answer] = ask([(self.worker, "workload", arguments)], dict[str, Any], timeout)
        return self._checked(answer)

    def _checked(self, answer: dict[str, Any] | Failure) -> tuple[ScriptState, Any]:
        if isinstance(answer, Failure):
            raise Failed(answer)
        state = msgspec.convert(answer, ScriptState)
        if failed := state.failed:
            failure = _failure(failed, self.worker.log)
            raise Refused(failure, failed.refusal) if failed.refusal else Failed(failure)
        if state.library and (wrong := wrong_load(self._wanted_library(), state.library)):
            raise Failed(wrong)
        return state, answer

    def _arguments(self, quickly: bool, **how: Any) -> dict[str, Any]:
        launch = self.side.launch
        wanted = ("package_root", "fallbacks", "library", "bridged", "device", "frameworks")
        return {
            "entry": self.layer.entry,
            "launch": {"quickly": quickly, **{name: getattr(launch, name) for name in wanted}},
            "folder": self.layer.own,
            **how,
        }

    def _begin(self, patience: float, arguments: dict[str, Any]) -> tuple[ScriptState, Any]:
        """Also goes on with a first run that has stopped to tell something."""
        launch = self.side.launch
        assert launch.workload
        answer = start_up.wait(
            self.worker, arguments, patience, launch.workload.title, self._progress
        )
        if isinstance(answer, start_up.Hung):
            raise Failed(self._hang(answer.seconds))
        return self._checked(answer)

    def _framework(self) -> str:
        return FRAMEWORK_TITLES[self.side.snapshot.framework or "mxnet"]

    def _hang(self, seconds: float) -> Failure:
        """A first run can tell where it stands, unless native code holds Python's lock."""
        self.side.machine.call("put", folder=self.layer.own, pieces=[["hung", ""]], deflated=False)
        answer = self.worker.follow(None, LAST_LOOK_SECONDS)
        failed = msgspec.convert(answer, ScriptState).failed if isinstance(answer, dict) else None
        places = [f"at {place}" for place in failed.places] if failed else []
        what = f"it gave {self._framework()} nothing to do for {seconds:.0f} s"
        return Failure("hang", "\n".join([what, *places]))

    def run_first(self, patience: float, **rules: Any) -> FirstRun:
        _, answer = self._begin(patience, self._arguments(quickly=False, first_run=rules))
        return msgspec.convert(answer, FirstRun)

    def _starting(
        self, schedule: Schedule, lengths: Sequence[int | None], watch: str | None
    ) -> dict[str, Any]:
        self._schedule = schedule
        blocks = {"marker": schedule.marker, "skip": schedule.skip, "whole": schedule.whole}
        return self._arguments(quickly=True, blocks=blocks | {"lengths": lengths, "watch": watch})

    def start(
        self, schedule: Schedule, lead_in: float, lengths: Sequence[int | None], watch: str | None
    ) -> None:
        """Run it past start-up and its first batches, which took `lead_in` seconds before."""
        patience = self.side.machine.timeout + SLACK * lead_in
        state, _ = self._begin(patience, self._starting(schedule, lengths, watch))
        if state.ended:
            raise Skipped(ENDED_SOONER)

    @staticmethod
    def start_together(
        processes: Sequence["Process"],
        schedule: Schedule,
        lead_in: float,
        lengths: Sequence[int | None],
        watch: str | None,
    ) -> bool:
        """As `start`, all at once. Whether it went well: only `start` can tell who is to blame."""
        requests = [
            (p.worker, "workload", p._starting(schedule, lengths, watch)) for p in processes
        ]
        answers = ask(requests, dict[str, Any], SLACK * lead_in)
        try:
            return not any(p._checked(a)[0].ended for p, a in zip(processes, answers, strict=True))
        except Failed:
            return False

    def run(self, batches: int) -> Block:
        schedule = self._schedule
        expected = schedule.pace * (schedule.lead + batches)
        state, answer = self._ask(SLACK * expected, lead=schedule.lead, batches=batches)
        if state.unsupported is not None:
            raise Skipped(_error_line(state.unsupported))
        if state.ended:
            raise Exhausted
        return msgspec.convert(answer, Block)

    def block(self, seconds: float) -> Block:
        """The schedule sets a block's length in batches, so that both sides do equal work."""
        if self._blocks >= self._schedule.blocks:
            raise Exhausted
        self._blocks += 1
        return self.run(self._schedule.batches)

    def report(self) -> dict[str, Any]:
        """What the watch saw in the blocks so far."""
        _, answer = self._ask()
        return dict(answer)
