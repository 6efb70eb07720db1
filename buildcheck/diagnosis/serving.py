"""Sweeps the thread count of workers that share the cores, and proves the best one afresh."""

import math
import random
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from statistics import median

from buildcheck import wording
from buildcheck.causes.settings.threads import set_threads
from buildcheck.model.facts import Host
from buildcheck.model.kernels import WORKLOAD
from buildcheck.model.results import Experiment, Finding, KernelResult, Samples
from buildcheck.model.serving import Serving, ServingRow
from buildcheck.targets import shell
from buildcheck.targets.launch import Changes
from buildcheck.targets.observe import MxnetSide
from buildcheck.timing.bench import statistics
from buildcheck.timing.workloads.pool import Run

SWEEPS, MAX_PAIRS = 2, 6
# A BLAS with a pool of its own follows OMP_NUM_THREADS, unless one of these overrides it.
BLAS_THREADS = ("OPENBLAS_NUM_THREADS", "GOTO_NUM_THREADS", "MKL_NUM_THREADS", "BLIS_NUM_THREADS")


@dataclass(frozen=True)
class Setting:
    side: MxnetSide
    threads: int | None
    changes: Changes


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
        return self.target.launch.machine.host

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


def _percentile(ordered: Sequence[float], share: float) -> float:
    return ordered[math.ceil(share * len(ordered)) - 1]


def _speed(runs: Sequence[Run]) -> float:
    return median(run.batches_per_second for run in runs)


def _row(sweep: Sweep, setting: Setting, runs: Sequence[Run]) -> ServingRow:
    latencies = sorted(seconds for run in runs for own in run.latencies for seconds in own)
    return ServingRow(
        side="target" if setting.side is sweep.target else "reference",
        threads=setting.threads,
        as_set=not setting.changes,
        samples_per_second=sweep.batch * _speed(runs),
        p50_seconds=_percentile(latencies, 0.5),
        p99_seconds=_percentile(latencies, 0.99),
        batches=len(latencies),
        memory_bytes=max(run.memory_bytes or 0 for run in runs) or None,
    )


def _run_each(sweep: Sweep, settings: Mapping[int, Setting], runs: list[list[Run]]) -> None:
    for index in random.sample(list(settings), len(settings)):
        runs[index].append(sweep.serve(settings[index]))


def _prove(sweep: Sweep, pair: Mapping[int, Setting], runs: list[list[Run]]) -> KernelResult:
    """The first setting's time for a batch over the second's, on runs that chose nothing."""
    for _ in range(MAX_PAIRS):
        _run_each(sweep, pair, runs)
        before, after = ([1 / r.batches_per_second for r in runs[i][SWEEPS:]] for i in pair)
        ratios = [a / b for a, b in zip(before, after, strict=True)]
        found = statistics.estimate(ratios, comparisons=1, max_pairs=MAX_PAIRS)
        if found.status != "inconclusive":
            break
    return KernelResult(
        name=WORKLOAD,
        family=WORKLOAD,
        status=found.status,
        ratio=found.ratio,
        low=found.low,
        high=found.high,
        target_samples=Samples(tuple((seconds,) for seconds in before)),
        reference_samples=Samples(tuple((seconds,) for seconds in after)),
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
        fix=shell.applying(best.changes),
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
    settings = dict(enumerate(sweep.settings()))
    runs: list[list[Run]] = [[] for _ in settings]
    for _ in range(SWEEPS):
        _run_each(sweep, settings, runs)
    fitting = [i for i, s in settings.items() if s.changes and (s.threads or 1) <= sweep.share]
    best = max(fitting, key=lambda index: _speed(runs[index]), default=0)
    finding = None
    if best and (sweep.target.threads > sweep.share or _speed(runs[best]) > _speed(runs[0])):
        result = _prove(sweep, {0: settings[0], best: settings[best]}, runs)
        finding = _finding(sweep, settings[best], result)
    rows = [_row(sweep, setting, runs[index]) for index, setting in settings.items()]
    serving = Serving(
        workers=sweep.workers,
        usable_cpus=sweep.host.usable_cpus,
        batch=sweep.batch,
        rows=tuple(sorted(rows, key=lambda row: (row.side != "target", row.threads or 0))),
        threads=settings[best if finding else 0].threads,
    )
    return serving, finding
