"""Sweeps the thread count of workers that share the cores, and proves the best one afresh."""

import contextlib
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from statistics import median

from buildcheck import wording
from buildcheck.causes.settings.threads import set_threads
from buildcheck.model.facts import Host
from buildcheck.model.kernels import WORKLOAD
from buildcheck.model.results import Experiment, Finding, KernelResult
from buildcheck.model.serving import Serving, ServingRow
from buildcheck.targets import shell
from buildcheck.targets.launch import Changes
from buildcheck.targets.observe import MxnetSide
from buildcheck.targets.replies import Block
from buildcheck.timing.bench import paired
from buildcheck.timing.workloads.pool import Run

SWEEPS, MAX_PAIRS = 2, 6
# A BLAS with a pool of its own follows OMP_NUM_THREADS, unless one of these overrides it.
BLAS_THREADS = ("OPENBLAS_NUM_THREADS", "GOTO_NUM_THREADS", "MKL_NUM_THREADS", "BLIS_NUM_THREADS")


@dataclass(frozen=True)
class Setting:
    side: MxnetSide
    threads: int | None
    changes: Changes
    runs: list[Run] = field(default_factory=list)  # every run so far, for its row of the table


@dataclass(frozen=True)
class Sweep:
    target: MxnetSide
    reference: MxnetSide | None
    workers: int
    batch: int
    kept: frozenset[str]
    command: str
    serve: Callable[[Setting], Run]

    @property
    def host(self) -> Host:
        return self.target.machine.host

    @property
    def share(self) -> int:
        """The most threads that each worker can have without competing for a CPU."""
        return max(1, self.host.usable_cpus // self.workers)

    def variables(self, threads: int) -> dict[str, str | None]:
        build = self.target.snapshot
        overrides = {name: str(threads) for name in BLAS_THREADS if name in build.variables}
        return set_threads(build, threads) | overrides

    def settings(self) -> list[Setting]:
        """As it is set; then the counts that fit, and the one that suits a lone process."""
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
    """A pool's whole life is one block, so that only one pool holds memory at a time."""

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


def _finding(sweep: Sweep, best: Setting, result: KernelResult) -> Finding | None:
    """Too many threads are a fact worth a note, even where noise hides what they cost."""
    present, cpus = sweep.target.threads, wording.count(sweep.host.usable_cpus, "usable CPU")
    crowded, proven = present > sweep.share, result.status == "slower"
    if not proven and not (crowded and result.status == "inconclusive"):
        return None
    assert best.threads
    each = f"{wording.count(sweep.workers, 'worker')} with {wording.count(present, 'thread')} each"
    if crowded:
        code, summary = "threads-oversubscribed", f"{each} compete for {cpus}"
    elif best.threads > present:
        code, summary = "threads-underused", f"{each} leave some of {cpus} idle"
    else:
        code, summary = "threads-oversubscribed", f"{each} serve less than with {best.threads}"
    unsure = f"OMP_NUM_THREADS={best.threads} fits, but its gain could not be told from the noise."
    return Finding(
        code=code,
        kind="note" if not proven else "slowdown" if crowded else "tuning",
        grade="proven" if proven else "observed",
        summary=summary,
        subjects=tuple(best.changes),
        kernels=(WORKLOAD,),
        details=() if proven else (unsure,),
        fix=shell.applying(best.changes, sweep.target.sources),
        experiment=Experiment(
            change=f"serving on {wording.count(best.threads, 'thread')} a worker",
            side="target",
            takes_away=False,
            outcome="proven" if proven else "inconclusive",
            confirmation=f"each worker started with OMP_NUM_THREADS={best.threads}",
            command=sweep.command,
            kernels=(result,),
        ),
        gain=result.ratio if proven else None,
        settings=dict(best.changes) if proven else {},
    )


def measure(sweep: Sweep) -> tuple[Serving, Finding | None]:
    settings, pools = sweep.settings(), _Pools(sweep)
    paired.sample(settings, pools, paired.Plan({WORKLOAD: WORKLOAD}, max_pairs=SWEEPS))
    as_set = settings[0]
    fitting = [one for one in settings if one.changes and (one.threads or 1) <= sweep.share]
    best = max(fitting, key=_speed, default=as_set)
    finding = None
    if fitting and (sweep.target.threads > sweep.share or _speed(best) > _speed(as_set)):
        # On new runs: those that chose the best would flatter it.
        proof = paired.Plan({WORKLOAD: WORKLOAD}, max_pairs=MAX_PAIRS)
        finding = _finding(sweep, best, paired.compare([as_set, best], pools, proof)[WORKLOAD])
    rows = [_row(sweep, setting) for setting in settings]
    serving = Serving(
        workers=sweep.workers,
        usable_cpus=sweep.host.usable_cpus,
        batch=sweep.batch,
        rows=tuple(sorted(rows, key=lambda row: (row.side != "target", row.threads or 0))),
        threads=best.threads if finding else as_set.threads,
    )
    return serving, finding
