"""Everything that runs kernels in a live MXNet: comparisons, traces, and the noise around them."""

import contextlib
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from buildcheck.bench import paired, statistics
from buildcheck.errors import BuildcheckError
from buildcheck.facts import mkldnn_log
from buildcheck.facts.collect import Side, observe
from buildcheck.model.facts import Failure
from buildcheck.model.kernels import KERNELS
from buildcheck.model.results import KernelResult
from buildcheck.progress import Progress, silent
from buildcheck.references.store import Store
from buildcheck.targets.launch import Launch, Worker, WorkerFailed, load_together
from buildcheck.targets.machine import Machine
from buildcheck.targets.spec import PipWheel

# From this many CPUs on, `import mxnet` times its own threads to tune its operators.
CPUS_THAT_TUNE_THREADS = 4
QUOTA_BLOCK_SECONDS = 0.2  # a cgroup quota bites only over its period, usually 0.1 s
BLAS_LENDER = PipWheel("mxnet", "1.9.1")


class _Runner:
    """A worker as `bench` sees it. After a crash it starts another, so the rest still runs."""

    def __init__(self, side: Side) -> None:
        self._side = side
        self.worker = Worker(side.launch)
        self.load_failure: Failure | None = None
        self._needs_restart = False

    def _call(self, op: str, **args: Any) -> Any:
        try:
            return self.worker.call(op, **args)
        except WorkerFailed as failed:
            self._needs_restart = True  # even an error can leave MXNet's engine poisoned
            raise paired.Failed(failed.failure) from failed

    def prepare(self, kernel: str, verify: bool) -> None:
        if kernel in KERNELS and KERNELS[kernel].family == "image":  # noqa: SIM102
            if self._side.snapshot.state("opencv") == "off":
                raise paired.Skipped("built without OpenCV")
        if self._needs_restart:
            self.worker.close()
            self.worker, self._needs_restart = Worker(self._side.launch), False
            [self.load_failure] = load_together([self.worker])
        if self.load_failure:
            raise paired.Failed(self.load_failure)
        if reason := self._call("prepare", name=kernel, scratch=self._side.launch.machine.scratch):
            raise paired.Skipped(reason)
        if verify and (checked := self._call("verify"))["error"] > checked["tolerance"]:
            size = "unusable" if checked["error"] > 1e20 else f"off by {checked['error']:.1%}"
            raise paired.Failed(Failure("wrong-result", f"its result is {size} against NumPy's"))

    def block(self, seconds: float) -> tuple[float, float]:
        timed = self._call("block", seconds=seconds)
        return timed["seconds"], timed["cores"]


@contextlib.contextmanager
def _fresh_runners(sides: Sequence[Side]) -> Iterator[list[_Runner]]:
    runners: list[_Runner] = []
    try:
        for side in sides:
            runners.append(_Runner(side))
        together = sides[0].launch.machine.host.allowed_cpus < CPUS_THAT_TUNE_THREADS
        for group in [runners] if together else [[runner] for runner in runners]:
            failures = load_together([runner.worker for runner in group])
            for runner, failure in zip(group, failures, strict=True):
                runner.load_failure = failure
        yield runners
    finally:
        for runner in runners:
            runner.worker.close()


@dataclass(frozen=True)
class Lab:
    store: Store
    progress: Progress = silent

    def observe(self, launch: Launch) -> Side:
        return observe(launch)

    def compare(
        self,
        sides: Sequence[Side],
        kernels: Sequence[str],
        title: str,
        *,
        decisive: Collection[str] = (),
        max_pairs: int = statistics.MAX_PAIRS,
    ) -> dict[str, KernelResult]:
        """Each ratio is the first side's time over the second's."""
        host = sides[0].launch.machine.host
        threads = max(
            max(s.snapshot.openmp.threads or 1, s.snapshot.blas.threads or 1) for s in sides
        )
        throttled = host.cpu_quota and host.cpu_quota < min(threads, host.allowed_cpus)
        plan = paired.Plan(
            {name: KERNELS[name].family if name in KERNELS else "numpy" for name in kernels},
            decisive=decisive,
            max_pairs=max_pairs,
            block_seconds=QUOTA_BLOCK_SECONDS if throttled else paired.Plan.block_seconds,
            title=title,
        )
        return paired.measure(partial(_fresh_runners, sides), plan, self.progress)

    def trace(self, side: Side, kernels: Sequence[str]) -> dict[str, mkldnn_log.Primitive]:
        """For each kernel that MKLDNN serves, the primitive that it spends longest in."""
        self.progress("Reading MKLDNN's verbose log")
        found = {}
        launch = side.launch.changed(mkldnn_log.SWITCHES)
        with Worker(launch) as worker, contextlib.suppress(WorkerFailed):
            worker.load()
            for name in kernels:
                worker.call("exercise", name=name, scratch=launch.machine.scratch, seconds=0)
                if primitive := mkldnn_log.parse(worker.log).costliest:
                    found[name] = primitive
        return found

    def borrowed_blas(self) -> str | None:
        """An official wheel's OpenBLAS, which can be preloaded into another build."""
        try:
            return str(self.store.wheel(BLAS_LENDER) / "mxnet/libopenblas.so.0")
        except BuildcheckError:
            return None


class NoiseMeter:
    """How much CPU time went to other work while we were timing."""

    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._start = machine.call("cpu_seconds")

    def describe(self) -> str:
        now = self._machine.call("cpu_seconds")
        spent = {name: now[name] - self._start[name] for name in now}
        others = max(0.0, spent["busy"] - spent["ours"]) / max(spent["wall"], 0.01)
        stolen = spent["stolen"] / max(spent["wall"], 0.01)
        sources = [f"other processes kept {others:.1f} cores busy"] * (others >= 0.15)
        sources += [f"the hypervisor took {stolen:.0%} of a core"] * (stolen >= 0.02)
        return " and ".join(sources) or "the machine was otherwise idle"
