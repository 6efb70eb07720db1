"""One run of a command, which `probes/scripts/commands.py` starts, pauses and reads."""

import sys
from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec.structs import replace

from buildcheck import wording
from buildcheck.errors import TargetError
from buildcheck.model import variables
from buildcheck.model.facts import Failure
from buildcheck.targets import processes
from buildcheck.targets.launch import Launch
from buildcheck.targets.processes import Holder
from buildcheck.targets.replies import Block
from buildcheck.targets.workloads.program import Program
from buildcheck.timing.workloads.process import Process, last_words
from buildcheck.timing.workloads.schedule import FEWEST, LINE, FirstRun

LOG_KEPT = 256 * 1024


class CommandProcess(Process):
    runs_below = True
    _log = ""  # of the whole first run, which stops at each process that loads MXNet

    @property
    def _program(self) -> Program:
        assert isinstance(self.side.launch.workload, Program)
        return self.side.launch.workload

    def _launch(self) -> Launch:
        """Our own Python, which none of the command's variables can harm."""
        cpus = self.layer.entry["environ"].get(variables.CPUS)
        return Launch(self.side.machine, "", sys.executable, changes={variables.CPUS: cpus})

    def _wanted_library(self) -> str | None:
        """A JVM may unpack its library to a new place in each run, so only steering is checked."""
        program = self._program
        return program.steering.library if program.steering and program.holder else None

    def _arguments(self, quickly: bool, **how: Any) -> dict[str, Any]:
        entry = self.layer.entry
        entry = entry | {"environ": entry["environ"] | self.layer.variables}
        return super()._arguments(quickly, **how) | {"entry": entry}

    def _checked(self, answer: dict[str, Any] | Failure) -> Any:
        self._log = (self._log + self.worker.log)[-LOG_KEPT:]
        self.worker.log = self._log
        return super()._checked(answer)

    def _hang(self, seconds: float) -> Failure:
        return Failure("hang", f"it neither computed nor printed for {seconds:.0f} s")

    def _as_outside(self, holder: Holder) -> Holder:
        """Without what the throwaway layer and the steering gave it."""
        launch, given = self.side.launch, self.layer.entry["environ"] | self.layer.variables
        plain = self._program.given(launch)
        ours = {n: plain.get(n) for n in variables.SEARCH_PATHS | self.layer.variables.keys()}

        def real(text: str) -> str:
            return text.replace(f"{self.layer.name}/root", "")

        def cleaned(environ: Mapping[str, str]) -> dict[str, str]:
            restored = {name: ours[name] for name in ours if environ.get(name) == given.get(name)}
            return {k: real(v) for k, v in variables.with_changes(environ, restored).items()}

        process = holder.process
        return replace(
            holder,
            process=replace(
                process, pid=None, threads=None, program=real(process.program),
                library=real(process.library),
            ),
            library=real(holder.library),
            python=holder.python and real(holder.python),
            arguments=tuple(map(real, holder.arguments)),
            cwd=real(holder.cwd),
            at_start=cleaned(holder.at_start),
            environ=cleaned(holder.environ),
        )  # fmt: skip

    def _refusal(self, seen: FirstRun, given_up: str | None) -> str | None:
        steps = seen.marks[LINE].count if LINE in seen.marks else 0
        said = "".join(f" (its last line: {line})" for line in last_words(self._log)[-1:])
        matched = f"{wording.count(steps, 'line')} that --step matches{said}"
        if given_up == "flood":
            return (
                f"prints without end{said}; make it quieter. It gets no input, if it asks for any"
            )
        if given_up and self._program.step:
            return f"printed {matched} in {seen.now:.0f} s; check the pattern, or raise --timeout"
        if given_up:
            return f"had not ended after {seen.now:.0f} s{said}; add --step, or raise --timeout"
        if self._program.step and seen.ended and steps < FEWEST:
            return (
                f"ended after {matched}, and it takes {FEWEST}; check the pattern, or leave --step "
                "out to time the whole run"
            )
        return None

    def run_first(self, patience: float, **rules: Any) -> FirstRun:
        arguments, holder = self._arguments(quickly=False, first_run=rules), None
        patience = max(patience, rules["longest"]) + 1  # the probe gives up first, and says more
        state, answer = self._begin(patience, arguments)
        while state.holder:
            holder = processes.holder(state.holder, self.side.machine.scratch) or holder
            state, answer = self._begin(patience, {})
        seen = msgspec.convert(answer | {"holder": None}, FirstRun)
        if refusal := self._refusal(seen, state.given_up):
            raise TargetError(f"{self._program.title} {refusal}")
        if holder is None:
            return seen
        own = variables.changes_between(holder.at_start, holder.environ)
        return replace(seen, holder=self._as_outside(holder), variables=tuple(own))

    def run(self, batches: int) -> Block:
        """The worker's CPU time is not the command's."""
        self._log = ""
        return Block(super().run(batches).seconds)
