"""False alarms on a build against itself, and whether a small real slowdown is caught.

These runs skip the experiments, which could only take back a false alarm, never add one.
"""

import multiprocessing
import random
import sys
import time
from collections import Counter
from pathlib import Path

from benchmarks import planting
from benchmarks.running import diagnose

HEALTHY = ["pip:mxnet==1.9.1", "--no-experiments"]
IDLE_RUNS, LOADED_RUNS, SLOWED_RUNS = 20, 10, 10
FACTOR = 1.2  # with the extra wait for the engine, the kernel then takes 1.2 to 1.3 times as long
SLOWED_OPERATORS = {
    "fully-connected": "FullyConnected",
    "batchnorm": "BatchNorm",
    "reduction": "sum",
    "pooling": "Pooling",
    "broadcast": "broadcast_mul",
}


def _hog(seed: int, seconds: float) -> None:
    rng, end = random.Random(seed), time.monotonic() + seconds
    while time.monotonic() < end:
        burst_end = time.monotonic() + rng.uniform(0.02, 0.5)
        while time.monotonic() < burst_end:
            pass
        time.sleep(rng.uniform(0.02, 0.5))


def _self_comparisons(name: str, runs: int) -> None:
    verdicts: Counter[str] = Counter()
    alarms = 0
    for number in range(runs):
        result, seconds = diagnose(f"{name}-{number}", HEALTHY)
        verdicts[result.verdict] += 1
        alarms += any(finding.kind == "slowdown" for finding in result.findings)
        print(f"{result.verdict} in {seconds:.0f} s", flush=True)
    print(f"\n{runs} runs: {dict(verdicts)}; with a slowdown finding: {alarms}.")


def run_idle(folder: Path, runs: str = "") -> None:
    _self_comparisons("idle", int(runs or IDLE_RUNS))


def run_loaded(folder: Path, runs: str = "") -> None:
    """One hog per CPU, each busy half the time, in bursts of up to half a second."""
    hogs = [
        multiprocessing.get_context("fork").Process(target=_hog, args=(seed, 3600), daemon=True)
        for seed in range(multiprocessing.cpu_count())
    ]
    for hog in hogs:
        hog.start()
    try:
        _self_comparisons("loaded", int(runs or LOADED_RUNS))
    finally:
        for hog in hogs:
            hog.kill()
            hog.join()


def run_sensitivity(folder: Path, runs: str = "") -> None:
    """One operator is made slower; buildcheck times every kernel, not knowing which."""
    trees = {
        kernel: planting.source_tree(
            "mxnet==1.9.1", folder / kernel, appended=planting.slowed(operator, FACTOR)
        )
        for kernel, operator in SLOWED_OPERATORS.items()
    }
    caught, total = 0, int(runs or SLOWED_RUNS)
    for number in range(total):
        kernel = list(trees)[number % len(trees)]
        arguments = [str(trees[kernel]), "--python", sys.executable, "--no-experiments"]
        result, seconds = diagnose(f"slowed-{number}", arguments)
        [timed] = [timing for timing in result.kernels if timing.name == kernel]
        caught += timed.status == "slower"
        print(f"{kernel}: {timed.status} at {timed.ratio:.2f} in {seconds:.0f} s", flush=True)
    print(f"\nCaught in {caught} of {total}.")
