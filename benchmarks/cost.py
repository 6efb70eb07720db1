"""Time and memory, against a bare `import mxnet` timed just before and after each command."""

import contextlib
import os
import re
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from statistics import median

import psutil

from benchmarks import planting
from benchmarks.running import BUILDCHECK, MACHINE_VARIABLES, heading, row

POLL_SECONDS = 0.25
CUDA_WHEEL = "pip:mxnet-cu117==1.9.1"
PYPERF_SETUP = "import mxnet as mx; a = mx.nd.random.uniform(shape=(640, 640))"


def _peak_megabytes(process: psutil.Process) -> int:
    with contextlib.suppress(OSError):
        if found := re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text()):
            return int(found[1]) // 1024
    return 0


def _watch(command: Sequence[str]) -> tuple[float, int, int]:
    """Seconds, and the peak megabytes of the process and of its largest descendant."""
    own = largest = 0
    started = time.perf_counter()
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with psutil.Popen(command, env={**os.environ, **MACHINE_VARIABLES}, **quiet) as process:  # type: ignore[arg-type]
        next_look = started
        while process.poll() is None:
            if time.perf_counter() >= next_look:
                next_look += POLL_SECONDS
                with contextlib.suppress(psutil.Error):
                    own = max(own, _peak_megabytes(process))
                    largest = max(
                        [largest, *map(_peak_megabytes, process.children(recursive=True))]
                    )
            time.sleep(0.01)
        if process.returncode:
            sys.exit(f"{command} failed")
    return time.perf_counter() - started, own, largest


def _together(command: Sequence[str]) -> int:
    """The most megabytes that all its processes held at once. Looking this often slows it."""
    most = 0
    with psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with contextlib.suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                most = max(most, sum(member.memory_info().rss for member in family))
            time.sleep(0.005)
    return most // 10**6


def _working_mxnet(folder: Path, *others: str) -> str:
    if sys.version_info >= (3, 12):
        sys.exit("a bare `import mxnet` needs Python 3.11 or older: make bench PYTHON=python3.11")
    python = str(folder / "bin/python")
    subprocess.run([sys.executable, "-m", "venv", str(folder)], check=True)
    packages = ["mxnet==1.9.1", "numpy<1.24", *others]
    subprocess.run([python, "-m", "pip", "install", "-qq", *packages], check=True)
    return python


def run_cuda(folder: Path, _: str = "") -> None:
    """A 900 MB library that cannot load. The goal is 3 bare CPU imports, and 200 MB."""
    python = _working_mxnet(folder)
    bare = [python, "-c", "import mxnet"]
    inspect = [*BUILDCHECK, "inspect", CUDA_WHEEL, "--gpu-arch", "9.0", "--python", python]
    for command in (bare, inspect):  # the first run downloads, and fills the page cache
        _watch(command)
    pairs = [(_watch(inspect)[0], _watch(bare)[0]) for _ in range(7)]
    took, imports = map(median, zip(*pairs, strict=True))
    ratio = median(ours / theirs for ours, theirs in pairs)
    memory = max(_together(inspect) for _ in range(3))
    heading("Command", "Seconds", "Bare CPU import", "Ratio", "All processes together, MB")
    row(f"`inspect {CUDA_WHEEL}`", f"{took:.1f}", f"{imports:.2f}", f"{ratio:.1f}", memory)


def run(folder: Path, only: str = "") -> None:
    python = _working_mxnet(folder, "pyperf")
    native = "pip:mxnet-native==1.8.0.post0"
    for warmed in ("pip:mxnet==1.9.1", "pip:mxnet==1.8.0.post0", native):
        for interpreter in (python, sys.executable):
            _watch([*BUILDCHECK, "inspect", warmed, "--python", interpreter])
    slow_blas = f"LD_PRELOAD={planting.reference_blas()}"
    pyperf = [python, "-m", "pyperf", "timeit", "--copy-env", "-s", PYPERF_SETUP]
    commands = {
        "`inspect`": ([*BUILDCHECK, "inspect", python], 7),
        "`diagnose`, healthy 1.9.1": ([*BUILDCHECK, "diagnose", python], 1),
        "`demo`": ([*BUILDCHECK, "demo"], 1),
        "`diagnose`, no MKLDNN and the reference BLAS": (
            [*BUILDCHECK, "diagnose", native, "--env", slow_blas],
            1,
        ),
        "pyperf, one matrix product on one build": ([*pyperf, "mx.nd.dot(a, a).wait_to_read()"], 1),
    }

    def bare_imports() -> list[float]:
        return [_watch([python, "-c", "import mxnet"])[0] for _ in range(3)]

    heading("Command", "Seconds", "Bare import", "Ratio", "Own MB", "Largest worker MB")
    for title, (command, repeats) in commands.items():
        if re.search(only, title):
            imports = bare_imports()
            seconds, own, largest = zip(*(_watch(command) for _ in range(repeats)), strict=True)
            bare, took = median(imports + bare_imports()), median(seconds)
            row(title, f"{took:.1f}", f"{bare:.2f}", f"{took / bare:.1f}", max(own), max(largest))
