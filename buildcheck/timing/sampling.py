"""Samples the native threads of two sides, in processes that are never timed."""

import contextlib
import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest

import msgspec
from msgspec.structs import replace

from buildcheck.model.facts import Failure
from buildcheck.model.kernels import WORKLOAD
from buildcheck.model.process import HoldingProcess
from buildcheck.profiles import native
from buildcheck.profiles.native import NativeProfile, Recording
from buildcheck.progress import Progress
from buildcheck.targets import processes
from buildcheck.targets.launch import Worker, ask
from buildcheck.targets.machines.machine import Machine, RemoteError
from buildcheck.targets.observe import Side
from buildcheck.targets.replies import Block
from buildcheck.timing import rounds
from buildcheck.timing.bench.statistics import MIN_BLOCKS
from buildcheck.timing.workloads.process import Process
from buildcheck.timing.workloads.profiling import TROUBLES
from buildcheck.timing.workloads.runs import Runs

BLOCK_SECONDS, MOST_BLOCKS = 0.15, 5
SHORTEST_INTERVAL = 0.0005
FEWEST_SAMPLES, ENOUGH_SAMPLES, MANY_SAMPLES = 30, 200, 1000
MOST_SAMPLES = 4000  # of one request
SERVER_SECONDS, SERVER_INTERVAL = 0.6, 0.001
MATRIX_PRODUCT = "gemm-large"

Profiles = dict[str, list[NativeProfile]]  # for each kernel, one for each side


class CannotSample(Exception):
    """Raised when the machine allows neither method of sampling."""


@dataclass
class _Taken:
    """Collects the recordings of one kernel on one side."""

    recordings: list[Recording] = field(default_factory=list)
    calls: float = 0.0

    @property
    def samples(self) -> int:
        return sum(len(one.moments) + len(one.asleep) for one in self.recordings)


@contextlib.contextmanager
def _recorded(worker: Worker, seconds: float, taken: _Taken, below: bool = False) -> Iterator[None]:
    """Sample a worker into `taken` during one request, which should take about `seconds`."""
    machine, interval = worker.launch.machine, max(SHORTEST_INTERVAL, seconds / MOST_SAMPLES)
    try:
        machine.call("sample_next", pid=worker.pid, interval=interval, below=below)
        yield
        recording = machine.call("recording", pid=worker.pid)
    except RemoteError as error:
        raise CannotSample(f"{machine.name} allows no sampling: {error.reason}") from error
    taken.recordings.append(msgspec.convert(recording, Recording))


def _kernel(workers: rounds.Round, name: str, slowest: float, closely: bool) -> list[_Taken] | None:
    if any(workers.prepare(name, verify=False)):
        return None
    taken = {runner: _Taken() for runner in workers.runners}
    enough = MANY_SAMPLES if closely else ENOUGH_SAMPLES
    for _ in range(MOST_BLOCKS):
        wanting = [runner for runner in taken if taken[runner].samples < enough]
        for group in workers.side_by_side(wanting):
            with contextlib.ExitStack() as stack:
                for runner in group:
                    stack.enter_context(_recorded(runner.worker, slowest, taken[runner]))
                requests = [(r.worker, "block", {"seconds": BLOCK_SECONDS}) for r in group]
                answers = ask(requests, Block)
            for runner, answer in zip(group, answers, strict=True):
                if isinstance(answer, Failure):
                    runner.spoilt = True
                    return None
                taken[runner].calls += max(1.0, BLOCK_SECONDS / answer.seconds)
    return list(taken.values())


def _workload(runs: Runs, side: Side, started: Process | None, closely: bool) -> _Taken:
    schedule, taken = runs.schedule, _Taken()
    assert schedule
    # Run all the batches in one request, since pausing the script would show in the samples.
    blocks = schedule.blocks if closely else min(schedule.blocks, MIN_BLOCKS)
    batches = blocks * schedule.batches
    enough = MANY_SAMPLES if closely else ENOUGH_SAMPLES
    run = contextlib.nullcontext(started) if started else runs.held(side)
    with contextlib.suppress(*TROUBLES), run as process:
        for _ in range(1 if schedule.whole else MOST_BLOCKS):
            with _recorded(process.worker, schedule.pace * batches, taken, process.runs_below):
                process.run(batches)
            taken.calls += batches
            if taken.samples >= enough:
                break
    return taken


@dataclass
class Sampler:
    """Samples sides, and caches what it learns about their files for the whole diagnosis."""

    runs: Runs
    progress: Progress
    _symbols: dict[Machine, dict[tuple[str, int], str | None]] = field(default_factory=dict)
    _static_blas: dict[tuple[Machine, str | None, str | None], frozenset[int]] = field(
        default_factory=dict
    )

    def sample(
        self, sides: Sequence[Side], seconds: dict[str, float], closely: Collection[str]
    ) -> Profiles:
        """Profile the kernels in `seconds`, which has the slowest side's time for a call.

        Those to be sampled `closely` get more samples. One that fails now, or gives too few
        samples, is left out.
        """
        self.progress("Sampling where the time goes")
        taken = self._kernels(
            sides, {n: its for n, its in seconds.items() if n != WORKLOAD}, closely
        )
        if WORKLOAD in seconds and self.runs.affords_untimed_runs:
            with contextlib.ExitStack() as stack:
                started = self.runs.started_together(sides, stack) or []
                taken[WORKLOAD] = [
                    _workload(self.runs, side, process, WORKLOAD in closely)
                    for side, process in zip_longest(sides, started)
                ]
        taken = {
            name: its
            for name, its in taken.items()
            if all(one.samples >= FEWEST_SAMPLES for one in its)
        }
        profiles: Profiles = {name: [] for name in taken}
        for index, side in enumerate(sides):
            naming = self._naming(side, [its[index] for its in taken.values()])
            for name, its in taken.items():
                one = its[index]
                profiles[name].append(native.profile(one.recordings, naming, one.calls))
        return profiles

    def of_server(self, side: Side) -> HoldingProcess:
        """Sample the side's running process. Return it with its workers' load and hot spots."""
        process = side.snapshot.process
        assert process
        began, before = time.monotonic(), processes.cpu_seconds(process.workers)
        try:
            arguments = {"interval": SERVER_INTERVAL, "seconds": SERVER_SECONDS}
            said = side.machine.call("sample_strangers", pids=process.workers, **arguments)
            taken, why = _Taken([msgspec.convert(said, Recording)], 1), "it was idle, or nearly"
        except RemoteError as error:
            time.sleep(SERVER_SECONDS)
            taken, why = _Taken(), f"the system allows no sampling: {error.reason}"
        busy = (processes.cpu_seconds(process.workers) - before) / (time.monotonic() - began)
        process = replace(process, busy_cores=round(max(0.0, busy), 2))
        if taken.samples < FEWEST_SAMPLES:
            return replace(process, not_sampled=why)
        profile = native.profile(taken.recordings, self._naming(side, [taken]), taken.calls)
        return replace(process, hotspots=native.largest(profile))

    def _kernels(
        self, sides: Sequence[Side], seconds: dict[str, float], closely: Collection[str]
    ) -> dict[str, list[_Taken]]:
        """Sample the built-in kernels, all in one process for each side."""
        sides = [side for side in sides if not side.launch.other]
        unmapped = [
            side
            for side in sides
            if side.snapshot.blas.linkage == "static" and _blas_of(side) not in self._static_blas
        ]
        wanted = {MATRIX_PRODUCT: 0.0, **seconds} if unmapped else seconds
        if not wanted:
            return {}
        with rounds.BuiltInKernels().fresh_round(sides) as workers:
            found = {
                name: _kernel(workers, name, its, name in closely) for name, its in wanted.items()
            }
        for side, product in zip(sides, found.get(MATRIX_PRODUCT) or (), strict=False):
            if side in unmapped:
                regions = native.blas_regions(product.recordings, side.snapshot)
                self._static_blas[_blas_of(side)] = regions
        return {name: its for name, its in found.items() if its and name in seconds}

    def _naming(self, side: Side, taken: Sequence[_Taken]) -> native.Naming:
        """Look up the sampled functions' names. Each file is read once, on its own machine."""
        known = self._symbols.setdefault(side.machine, {})
        wanted: dict[str, set[int]] = defaultdict(set)
        for site in (s for one in taken for its in one.recordings for s in its.sites):
            if site.path and site.address and (site.path, site.address) not in known:
                wanted[site.path].add(site.address)
        for path, unordered in wanted.items():
            addresses = sorted(unordered)
            names = side.machine.call("function_names", path=path, addresses=addresses)
            known |= {(path, at): name for at, name in zip(addresses, names, strict=True)}
        return native.Naming(
            side.snapshot, known, self._static_blas.get(_blas_of(side), frozenset())
        )


def _blas_of(side: Side) -> tuple[Machine, str | None, str | None]:
    """Return the cache key of a static BLAS. Each OpenBLAS kernel has its own addresses."""
    return side.machine, side.snapshot.library, side.snapshot.blas.kernel
