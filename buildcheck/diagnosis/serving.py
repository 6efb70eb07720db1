"""Sweeps the thread count of workers that share the cores, and proves the best one afresh."""

import contextlib
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from statistics import median

from buildcheck import wording
from buildcheck.causes.base import Change, variables_arrived
from buildcheck.causes.settings.threads import BLAS_THREADS, set_threads
from buildcheck.causes.workload.models import worker_threads
from buildcheck.diagnosis.findings import Conclusion, Observed, Proven
from buildcheck.model.facts import Host
from buildcheck.model.kernels import WORKLOAD
from buildcheck.model.results import DEFAULT_MARGIN, Experiment, KernelResult
from buildcheck.model.serving import Serving, ServingRow
from buildcheck.targets.launch import Changes
from buildcheck.targets.observe import Side
from buildcheck.targets.replies import Block
from buildcheck.timing.bench import paired
from buildcheck.timing.workloads.pool import Run

SWEEPS, MAX_PAIRS = 2, 6


@dataclass(frozen=True)
class Setting:
    side: Side
    threads: int | None
    changes: Changes
    runs: list[Run] = field(default_factory=list)  # every run so far, for its row of the table


@dataclass(frozen=True)
class Sweep:
    target: Side
    reference: Side | None
    workers: int
    batch: int
    kept: frozenset[str]
    command: str
    serve: Callable[[Setting], Run]
    margin: float = DEFAULT_MARGIN

    @property
    def host(self) -> Host:
        return self.target.machine.host

    @property
    def share(self) -> int:
        """Give the most threads that each worker can have without competing for a CPU."""
        return max(1, self.host.usable_cpus // self.workers)

    def variables(self, threads: int) -> dict[str, str | None]:
        build = self.target.snapshot
        overrides = {name: str(threads) for name in BLAS_THREADS if name in build.variables}
        return set_threads(build, threads) | overrides

    def settings(self) -> list[Setting]:
        """List what to time: as set, counts that fit or suit a lone process, and the reference."""
        present = self.target.snapshot.openmp.threads
        found = [Setting(self.target, present, {})]
        if present and not self.kept & set(self.variables(1)):
            cores = self.host.usable_cores
            counts = {1, self.share // 2, cores // self.workers, self.share, cores} - {0}
            counts -= {present} if self.target.threads == present else set()
            found += [Setting(self.target, n, self.variables(n)) for n in sorted(counts)]
        if self.reference:
            found.append(Setting(self.reference, self.reference.snapshot.openmp.threads, {}))
        return found


@dataclass
class _Pool:
    """Times a pool's whole life as one block, so that only one pool holds memory at a time."""

    sweep: Sweep
    setting: Setting
    served: bool = False

    def block(self, seconds: float) -> Block:
        if self.served:
            raise paired.Exhausted
        run = self.sweep.serve(self.setting)
        self.setting.runs.append(run)
        self.served = True
        return Block(1 / run.batches_per_second)


@dataclass(frozen=True)
class _Round:
    runners: list[_Pool]

    def prepare(self, kernel: str, verify: bool) -> list[None]:
        return [None for _ in self.runners]


@dataclass(frozen=True)
class _Pools(paired.Work[Setting]):
    sweep: Sweep

    def fresh_round(self, sides: Sequence[Setting]) -> contextlib.nullcontext[_Round]:
        return contextlib.nullcontext(_Round([_Pool(self.sweep, setting) for setting in sides]))


def _percentile(ordered: Sequence[float], share: float) -> float:
    return ordered[math.ceil(share * len(ordered)) - 1]


def _speed(setting: Setting) -> float:
    return median(run.batches_per_second for run in setting.runs)


def _row(sweep: Sweep, setting: Setting) -> ServingRow:
    runs = setting.runs
    latencies = sorted(seconds for run in runs for own in run.latencies for seconds in own)
    return ServingRow(
        side="target" if setting.side is sweep.target else "reference",
        threads=setting.threads,
        as_set=not setting.changes,
        samples_per_second=sweep.batch * _speed(setting),
        p50_seconds=_percentile(latencies, 0.5),
        p99_seconds=_percentile(latencies, 0.99),
        batches=len(latencies),
        memory_bytes=max(run.memory_bytes or 0 for run in runs) or None,
    )


def _conclusion(sweep: Sweep, best: Setting, result: KernelResult) -> Conclusion | None:
    """Conclude on the best count. Too many threads get a note even if noise hides their cost."""
    crowded, proven = sweep.target.threads > sweep.share, result.status == "slower"
    if not proven and not (crowded and result.status == "inconclusive"):
        return None
    assert best.threads
    description = f"serving on {wording.count(best.threads, 'thread')} a worker"
    change = Change("target", description, best.changes, variables_arrived(best.changes))
    suspect = worker_threads(sweep.target, sweep.workers, crowded, best.threads, change)
    experiment = Experiment(
        change=description,
        side="target",
        takes_away=False,
        outcome="proven" if proven else "inconclusive",
        confirmation=f"each worker started with OMP_NUM_THREADS={best.threads}",
        command=sweep.command,
        kernels=(result,),
    )
    if proven:
        return Conclusion(suspect, Proven(experiment=experiment))
    unsure = f"OMP_NUM_THREADS={best.threads} fits, but its gain could not be told from the noise."
    evidence = Observed(kind="note", kernels=(WORKLOAD,), experiment=experiment, remarks=(unsure,))
    return Conclusion(suspect, evidence)


def measure(sweep: Sweep) -> tuple[Serving, Conclusion | None]:
    settings, pools = sweep.settings(), _Pools(sweep)
    paired.sample(settings, pools, paired.Plan({WORKLOAD: WORKLOAD}, max_pairs=SWEEPS))
    as_set = settings[0]
    fitting = [one for one in settings if one.changes and (one.threads or 1) <= sweep.share]
    best = max(fitting, key=_speed, default=as_set)
    conclusion = None
    if fitting and (sweep.target.threads > sweep.share or _speed(best) > _speed(as_set)):
        # Prove it on new runs: those that chose the best would overstate its gain.
        pairs = MAX_PAIRS * paired.patience(sweep.margin)
        proof = paired.Plan({WORKLOAD: WORKLOAD}, max_pairs=pairs, margin=sweep.margin)
        conclusion = _conclusion(
            sweep, best, paired.compare([as_set, best], pools, proof)[WORKLOAD]
        )
    rows = [_row(sweep, setting) for setting in settings]
    serving = Serving(
        workers=sweep.workers,
        usable_cpus=sweep.host.usable_cpus,
        batch=sweep.batch,
        rows=tuple(sorted(rows, key=lambda row: (row.side != "target", row.threads or 0))),
        threads=best.threads if conclusion else as_set.threads,
    )
    return serving, conclusion
