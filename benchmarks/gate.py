"""The gate: its answer and cost on four builds, and how often --max-slowdown is right."""

import os
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from statistics import median

import msgspec

from benchmarks import planting
from benchmarks.running import BUILDCHECK, MACHINE_VARIABLES, RESULTS, heading, row, working_python
from buildcheck.model.gate import Gate
from buildcheck.model.results import Diagnosis

REPEATS, COMPARISONS = 7, 10
LIMIT = ("--max-slowdown", "1.25")


def _timed(
    command: Sequence[str], folder: Path
) -> tuple[subprocess.CompletedProcess[bytes], float]:
    environ, started = {**os.environ, **MACHINE_VARIABLES}, time.perf_counter()
    done = subprocess.run(command, env=environ, cwd=folder, capture_output=True)
    return done, time.perf_counter() - started


def _check(name: str, arguments: Sequence[str], folder: Path) -> tuple[int, Gate, float]:
    done, seconds = _timed([*BUILDCHECK, "check", *arguments, "--json"], folder)
    if not done.stdout:
        sys.exit(done.stderr.decode())
    RESULTS.mkdir(exist_ok=True)
    (RESULTS / f"gate-{name}.json").write_bytes(done.stdout)
    gate = msgspec.json.decode(done.stdout, type=Diagnosis).gate
    assert gate is not None
    return done.returncode, gate, seconds


def _install(folder: Path, *packages: str) -> str:
    python = str(folder / "bin/python")
    subprocess.run([sys.executable, "-m", "venv", str(folder)], check=True)
    subprocess.run([python, "-m", "pip", "install", "-qq", *packages], check=True)
    return python


def _builds(folder: Path, healthy: str) -> None:
    tree = planting.source_tree("mxnet==1.9.1", folder / "tree")
    slow_blas = planting.reference_blas() or sys.exit("install Debian's libblas3")
    planting.swap_blas(tree / "lib/libmxnet.so", slow_blas)
    native = _install(folder / "native", "mxnet-native==1.8.0.post0", "numpy<1.24")
    broken = _install(folder / "broken", "mxnet==1.9.1", "numpy>=1.24")
    builds = {
        "mxnet 1.9.1": ([healthy], 0),
        "mxnet-native 1.8.0.post0": ([native], 1),
        "1.9.1 with too new a NumPy": ([broken], 1),
        "1.9.1's flags on the reference BLAS": ([str(tree), "--python", healthy], 1),
    }
    heading("Build", "Wanted", "Exit", "Failed rules", "Seconds", "Bare import", "Ratio")
    for number, (title, (arguments, wanted)) in enumerate(builds.items()):
        _check(f"build-{number}", arguments, folder)  # warms the page cache
        imports, runs = [], []
        for _ in range(REPEATS):
            imports.append(_timed([healthy, "-c", "import mxnet"], folder)[1])
            runs.append(_check(f"build-{number}", arguments, folder))
        statuses, gates, seconds = zip(*runs, strict=True)
        exits = ", ".join(map(str, sorted(set(statuses))))
        failed = ", ".join(rule.name for rule in gates[-1].rules if rule.status == "fail")
        took, bare = median(seconds), median(imports)
        row(title, wanted, exits, failed, f"{took:.1f}", f"{bare:.2f}", f"{took / bare:.1f}")


def _limits(folder: Path, healthy: str) -> None:
    cases = {"itself": [], "mkldnn-off": ["--env", "MXNET_MKLDNN_ENABLED=0"]}
    heading("Target", "Pass", "Fail", "Undecided", "Median seconds")
    for name, changes in cases.items():
        arguments = [healthy, *LIMIT, *changes]
        runs = [_check(f"{name}-{number}", arguments, folder) for number in range(COMPARISONS)]
        seen = Counter(
            r.status for _, gate, _ in runs for r in gate.rules if r.name == "max-slowdown"
        )
        took = median(seconds for _, _, seconds in runs)
        row(name, seen["pass"], seen["fail"], seen["undecided"], f"{took:.0f}")


def run(folder: Path, only: str = "") -> None:
    """`only` is "builds" or "limits"."""
    healthy = working_python()
    for name, part in (("builds", _builds), ("limits", _limits)):
        if only in name:
            part(folder, healthy)
            print()
