"""Times a matrix product beside NumPy's, on one thread and on all, to see if it is normal."""

from collections.abc import Collection, Sequence

from buildcheck.causes.settings.threads import BLAS_THREADS, set_threads
from buildcheck.model.kernels import GEMM_LARGE_FLOPS
from buildcheck.model.results import Samples, ThroughputRow
from buildcheck.targets.observe import Side
from buildcheck.timing.lab import Lab

PRODUCTS = ("gemm-large", "numpy-gemm")
BLOCKS = 4  # only the best one counts, so the sides' ratio need not settle


def _gflops(samples: Samples) -> float | None:
    blocks = [seconds for process in samples.seconds for seconds in process]
    return round(GEMM_LARGE_FLOPS / min(blocks) / 1e9, 1) if blocks else None


def measure(lab: Lab, target: Side, kept: Collection[str]) -> tuple[ThroughputRow, ...]:
    build = target.snapshot
    assert build.host
    # Every BLAS, NumPy's included, follows OMP_NUM_THREADS once its own variable is unset.
    own_counts = dict.fromkeys(name for name in BLAS_THREADS if name in build.variables)
    counts: Sequence[int | None] = sorted({1, build.host.usable_cores})
    if set(kept) & {*set_threads(build, 1), *own_counts}:
        counts = [None]
    sides = [
        target.changed({**set_threads(build, count), **own_counts}) if count else target
        for count in counts
    ]
    title = "Timing a matrix product beside NumPy's"
    timed = lab.compare(sides, PRODUCTS, title, max_pairs=1, max_blocks=BLOCKS, block_seconds=0.025)
    rows = []
    for count, side in zip(counts, ("target_samples", "reference_samples"), strict=False):
        mxnet, numpy = (_gflops(getattr(timed[name], side)) for name in PRODUCTS)
        if mxnet:
            rows.append(ThroughputRow(count, mxnet, numpy))
    return tuple(rows)
