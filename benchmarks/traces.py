"""`profile-diff` on large traces. The goal is a peak under 200 MB for 500 MB."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

from benchmarks.running import BUILDCHECK, heading, row

OPERATORS = ("Convolution", "BatchNorm", "Activation", "Pooling", "_backward_Convolution")
THREAD = 18020962873235733474
# MXNet 1.1 writes two events for a call, and later versions four. Without spaces, more calls fit.
LAYOUTS = {
    "as MXNet 1.2 to 2.0 write it": ("BEbe", 4),
    "as MXNet 1.1 writes it": ("BE", 12),
    "without white space": ("BE", None),
}


def _write(path: Path, megabytes: int, phases: str, indent: int | None) -> int:
    """Gives the number of calls."""
    events = (
        {"name": "%(name)s", "cat": "operator", "ph": p, "ts": p.upper(), "pid": 0, "tid": THREAD}
        for p in phases
    )
    call = "".join(json.dumps(e, indent=indent, separators=(",", ":")) + "," for e in events)
    call = call.replace('"ts":"B"', '"ts":%(start)d').replace('"ts":"E"', '"ts":%(end)d')
    calls = written = 0
    with path.open("w") as file:
        file.write('{"traceEvents": [')
        while written < megabytes * 10**6:
            start, name = 1_600_000_000 * 10**6 + 50 * calls, OPERATORS[calls % len(OPERATORS)]
            written += file.write(call % {"name": name, "start": start, "end": start + 40})
            calls += 1
        file.write("{}]}")
    return calls


def _read(path: Path, other: Path, calls: int) -> tuple[float, float]:
    """The peak resident megabytes, and the seconds."""
    started = time.perf_counter()
    command = [*BUILDCHECK, "profile-diff", str(path), str(other), "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        assert process.stdout
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status or json.loads(output)["slow"]["calls"] != calls:
        sys.exit(f"{path} was not read whole")
    return usage.ru_maxrss * 1024 / 10**6, time.perf_counter() - started


def run(folder: Path, only: str = "") -> None:
    heading("500 MB trace", "Calls", "Peak MB", "Peak over the trace's size", "Time over 50 MB's")
    path, other = folder / "trace.json", folder / "other.json"
    for title, layout in LAYOUTS.items():
        if only in title:
            _write(other, 1, *layout)
            _, short = _read(path, other, _write(path, 50, *layout))
            peak, seconds = _read(path, other, calls := _write(path, 500, *layout))
            row(title, f"{calls:,}", f"{peak:.0f}", f"{peak / 500:.2f}", f"{seconds / short:.1f}")
