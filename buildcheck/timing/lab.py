"""Everything that runs kernels in a live MXNet: comparisons, traces, and the noise around them."""

import contextlib
import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

from msgspec import structs

from buildcheck.errors import BuildcheckError
from buildcheck.facts import mkldnn_log
from buildcheck.model.kernels import KERNELS, WORKLOAD, deciding
from buildcheck.model.results import DEFAULT_MARGIN, KernelResult, WarmUp
from buildcheck.progress import Progress, silent
from buildcheck.targets import processes
from buildcheck.targets.launch import Launch, Worker, WorkerFailed
from buildcheck.targets.machines.machine import Machine
from buildcheck.targets.observe import MxnetSide, observe
from buildcheck.targets.spec import PipWheel
from buildcheck.targets.wheels.store import Store
from buildcheck.timing.bench import paired, statistics
from buildcheck.timing.rounds import BuiltInKernels
from buildcheck.timing.sampling import Profiles, Sampler
from buildcheck.timing.workloads import profiling
from buildcheck.timing.workloads.runs import Runs

NOTICEABLE = 0.25  # of a core
BLAS_LENDER = PipWheel("mxnet", "1.9.1")
BLAS_IN_LENDER = "/mxnet/libopenblas.so.0"


@dataclass(frozen=True)
class Lab:
    store: Store
    progress: Progress = silent
    margin: float = DEFAULT_MARGIN
    budget: float | None = None

    @cached_property
    def deadline(self) -> float | None:
        """The budget runs from the first timing, so a download takes nothing from it."""
        return time.monotonic() + self.budget if self.budget else None

    @property
    def spent(self) -> bool:
        return self.deadline is not None and time.monotonic() >= self.deadline

    @cached_property
    def workload_runs(self) -> Runs:
        return Runs(self.progress)

    @cached_property
    def _built_in(self) -> BuiltInKernels:
        return BuiltInKernels()

    @cached_property
    def _sampler(self) -> Sampler:
        return Sampler(self.workload_runs, self.progress)

    def sample(
        self, sides: Sequence[MxnetSide], seconds: dict[str, float], closely: Collection[str]
    ) -> Profiles:
        return self._sampler.sample(sides, seconds, closely)

    def observe(self, launch: Launch) -> MxnetSide:
        return observe(launch)

    def with_server_sampled(self, side: MxnetSide) -> MxnetSide:
        self.progress("Sampling the running process")
        snapshot = structs.replace(side.snapshot, process=self._sampler.of_server(side))
        return replace(side, snapshot=snapshot)

    def compare(
        self,
        sides: Sequence[MxnetSide],
        kernels: Sequence[str],
        title: str,
        *,
        until: paired.Until = "all",
        max_pairs: int = statistics.MAX_PAIRS,
        max_blocks: int = statistics.MAX_BLOCKS,
        block_seconds: float = paired.Plan.block_seconds,
        limit: float | None = None,
    ) -> dict[str, KernelResult]:
        """Each ratio is the first side's time over the second's."""
        patience = paired.patience(self.margin) if max_pairs > 1 else 1  # one pair is a quick look
        # A workload takes over its process, so it has rounds of its own.
        works: dict[paired.Work[MxnetSide], list[str]] = {
            self.workload_runs: [name for name in kernels if name == WORKLOAD],
            self._built_in: [name for name in kernels if name != WORKLOAD],
        }
        results: dict[str, KernelResult] = {}
        for work, names in works.items():
            if not names:
                continue
            plan = paired.Plan(
                {name: KERNELS[name].family if name in KERNELS else "numpy" for name in names},
                decisive=deciding(
                    (name for name in names if name in KERNELS), sides[0].launch.on_gpu
                ),
                until=until,
                max_pairs=max_pairs * patience,
                max_blocks=max_blocks,
                block_seconds=paired.block_length(sides, block_seconds * patience),
                title=title,
                limit=limit,
                margin=self.margin,
                deadline=self.deadline,
            )
            results |= paired.compare(sides, work, plan, self.progress)
        return results

    def trace(self, side: MxnetSide, kernels: Sequence[str]) -> dict[str, mkldnn_log.Primitive]:
        """For each kernel that MKLDNN serves, the primitive that it spends longest in."""
        self.progress("Reading MKLDNN's verbose log")
        found = {}
        if WORKLOAD in kernels and (
            primitive := profiling.costliest_primitive(self.workload_runs, side)
        ):
            found[WORKLOAD] = primitive
        if not (kernels := [name for name in kernels if name != WORKLOAD]):
            return found
        launch = side.launch.changed(mkldnn_log.SWITCHES)
        with Worker(launch) as worker, contextlib.suppress(WorkerFailed):
            worker.load(for_kernels=True)
            for name in kernels:
                worker.call(
                    "exercise", object, name=name, scratch=launch.machine.scratch, seconds=0
                )
                if primitive := mkldnn_log.parse(worker.log).costliest:
                    found[name] = primitive
        return found

    def warm_up(self, side: MxnetSide, role: Literal["target", "reference"]) -> WarmUp | None:
        self.progress("Timing the first call")
        launch = side.launch
        with Worker(launch) as worker, contextlib.suppress(WorkerFailed):
            worker.load()
            where = {"scratch": launch.machine.scratch, "device": launch.device}
            seconds = worker.call("warm_up", dict[str, float], name="resnet-inference", **where)
            return WarmUp(role, **seconds)
        return None  # the kernel fails again when it is timed, and is reported then

    def meter(self, side: MxnetSide) -> "NoiseMeter":
        process = side.snapshot.process
        return NoiseMeter(side.machine, process.workers if process else ())

    def borrowed_blas(self, side: MxnetSide) -> str | None:
        """An official wheel's OpenBLAS, which can be preloaded into another build."""
        try:
            return side.machine.stage(self.store.wheel(BLAS_LENDER)) + BLAS_IN_LENDER
        except BuildcheckError:
            return None


class NoiseMeter:
    """How much CPU time went to other work while we were timing."""

    def __init__(self, machine: Machine, server: Sequence[int] = ()) -> None:
        """`server` are the processes of a pid: TARGET."""
        self._machine, self._server = machine, server
        self._start, self._began = machine.cpu_seconds(), time.monotonic()
        self._server_start = processes.cpu_seconds(server) if server else 0.0

    def _server_cores(self) -> float:
        spent = processes.cpu_seconds(self._server) - self._server_start if self._server else 0.0
        return max(0.0, spent) / (time.monotonic() - self._began)

    def _cores(self) -> tuple[float, float]:
        now = self._machine.cpu_seconds()
        spent = {name: now[name] - self._start[name] for name in now}
        wall = max(spent["wall"], 0.01)
        return max(0.0, spent["busy"] - spent["ours"]) / wall, spent["stolen"] / wall

    def left_room_for(self, threads: int) -> bool:
        """Whether that many threads had CPUs to themselves."""
        busy = sum(self._cores())
        return busy < NOTICEABLE or threads + busy <= self._machine.host.logical_cpus + NOTICEABLE

    def describe(self) -> str | None:
        """None if the machine was otherwise idle."""
        others, stolen = self._cores()
        sources = []
        if (server := self._server_cores()) >= NOTICEABLE:
            others -= server
            sources.append(
                f"the server's own load of {server:.1f} cores makes timing less reliable"
            )
        if others >= NOTICEABLE:
            sources.append(f"other processes kept {others:.1f} cores busy")
        if stolen >= NOTICEABLE / 5:
            sources.append(f"the hypervisor took {stolen:.0%} of a core")
        return " and ".join(sources) or None
