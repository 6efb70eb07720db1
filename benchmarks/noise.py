"""False alarms on a build against itself, and whether a small real slowdown is caught."""

import multiprocessing
import random
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks import planting
from benchmarks.running import BenchmarkError, diagnose, heading, row, shown, slowdowns

SELF_COMPARISONS, SLOWED_RUNS = 20, 10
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


@contextmanager
def _hogs(count: int, seed: int) -> Iterator[None]:
    """Each is busy half the time, in bursts of up to half a second."""
    fork = multiprocessing.get_context("fork")
    hogs = [fork.Process(target=_hog, args=(seed + n, 600), daemon=True) for n in range(count)]
    for hog in hogs:
        hog.start()
    try:
        yield
    finally:
        for hog in hogs:
            hog.kill()
            hog.join()


def run(folder: Path, runs: str = "") -> None:
    """Whole diagnoses, every second one beside a hog for each CPU."""
    heading("Run", "Machine", "Verdict", "Slowdowns named", "Hot spots", "Seconds")
    total, alarms, spotted = int(runs or SELF_COMPARISONS), 0, 0
    for number in range(1, total + 1):
        hogs = 0 if number % 2 else multiprocessing.cpu_count()
        machine = "loaded" if hogs else "idle"
        with _hogs(hogs, seed=1000 * number):
            result, seconds = diagnose(f"noise-{number}-{machine}", ["pip:mxnet==1.9.1"])
        named = slowdowns(result)
        alarms += bool(named)
        spotted += bool(result.hotspots)
        row(number, machine, result.verdict, shown(named), len(result.hotspots), f"{seconds:.0f}")
    print(f"\n{total} runs; with a slowdown finding: {alarms}; with a hot spot: {spotted}.")
    if alarms or spotted:
        raise BenchmarkError("a build was found slower than itself")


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
