"""What it costs to protect a user's files from a workload, and buildcheck from oversized input."""

import sys
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from benchmarks.running import BUILDCHECK, BenchmarkError, heading, row, watch
from buildcheck.model.kernels import WORKLOAD
from buildcheck.targets.machines.commands import local
from buildcheck.targets.machines.machine import Machine
from buildcheck.targets.machines.remote import Access, Allowed
from buildcheck.targets.observe import Side, observe
from buildcheck.targets.resolve import Resolver
from buildcheck.targets.spec import PipWheel
from buildcheck.targets.wheels.cache import Cache, default_root
from buildcheck.targets.wheels.store import Store
from buildcheck.targets.workloads.script import Script
from buildcheck.timing.bench import paired, statistics
from buildcheck.timing.workloads.runs import Runs

WHEEL = PipWheel("mxnet", "1.9.1")
PAIRS, MOST, TIMEOUT = 30, 1.03, 120
REFUSED, SECONDS, MEGABYTES = 2, 2, 300
# It writes one file, which shows whether the protection was on.
SCRIPT = """
import sys
import mxnet as mx

open(sys.argv[1], "w").close()
matrix = mx.nd.random.uniform(shape=(384, 384))
for _ in range(100000):
    mx.nd.dot(matrix, matrix).wait_to_read()
"""


def _side(machine: Machine, script: Path, allow_writes: bool) -> Side:
    written = script.with_name("allowed" if allow_writes else "protected")
    workload = Script(path=str(script), arguments=(str(written),), seconds=0.3)
    launch = Resolver(machine, Store(Cache(default_root()))).launch(WHEEL, sys.executable, {})
    return observe(replace(launch, workload=workload))


def run_writes(folder: Path, repeats: str = "") -> None:
    """The two take turns, as the sides of a diagnosis do: a machine drifts by more than 3%."""
    script, pairs = folder / "products.py", PAIRS * int(repeats or 1)
    script.write_text(SCRIPT)
    # An agent protects all of its runs or none, so each side has its own.
    unprotected = Access(allowed=Allowed(writes=True, network=True))
    with Machine.local(TIMEOUT) as first, Machine(local(), TIMEOUT, unprotected) as second:
        sides = [_side(first, script, False), _side(second, script, True)]
        plan = paired.Plan({WORKLOAD: WORKLOAD}, max_pairs=pairs)
        ours, theirs = paired.sample(sides, Runs(), plan)[WORKLOAD]
    if (folder / "protected").exists() or not (folder / "allowed").exists():
        raise BenchmarkError("the script's writes were not treated as asked")
    found = statistics.estimate(list(map(statistics.pair_ratio, ours.seconds, theirs.seconds)), 1)
    answer = "yes" if found.low > 1 / MOST and found.high < MOST else "undecided"
    if found.low > MOST or found.high < 1 / MOST:
        answer = "NO"
    heading("Pairs", "Protected over unprotected", "95%", "Within 3%")
    row(len(ours.seconds), f"{found.ratio:.3f}", f"{found.low:.3f} to {found.high:.3f}", answer)
    if answer == "NO":
        raise BenchmarkError("write protection changes a batch's time by more than 3%")


def _zipped(path: Path, start: bytes, unit: bytes, end: bytes, megabytes: int) -> str:
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("report.json", start + unit * (megabytes * 10**6 // len(unit)) + end)
    return str(path)


def _oversized(folder: Path) -> Iterator[tuple[str, list[str]]]:
    nested = folder / "nested.toml"
    nested.write_text("require = " + "[" * 20_000 + "]" * 20_000)
    yield "a policy nested 20,000 deep", ["check", f"pip:{WHEEL}", "--policy", str(nested)]
    yield "`--policy /dev/zero`", ["check", f"pip:{WHEEL}", "--policy", "/dev/zero"]
    # Tiny values cost the most memory for their size. The small zip tries a lowered size limit.
    for megabytes in (32, 7):
        for title, unit in (("empty lists", b"[],"), ("empty objects", b"{},")):
            path = folder / "report.zip"
            packed = _zipped(path, b'{"format_version":1,"kernels":[', unit, b"0]}", megabytes)
            size = f"{path.stat().st_size / 1000:.0f} KB"
            yield f"a {size} zip of {megabytes} MB of {title}", ["inspect", packed]


def run_inputs(folder: Path, _: str = "") -> None:
    heading("Input", "Exit", "Seconds", "Peak MB", "Refused in one line, in time")
    missed = []
    for title, arguments in _oversized(folder):
        usage = watch([*BUILDCHECK, *arguments], confined=True)
        refused = usage.status == REFUSED and len(usage.stderr.strip().splitlines()) == 1
        met = refused and usage.seconds < SECONDS and usage.own_megabytes < MEGABYTES
        row(
            title, usage.status, f"{usage.seconds:.2f}", usage.own_megabytes, "yes" if met else "NO"
        )
        if not met:
            missed.append(title)
    if missed:
        raise BenchmarkError(f"not refused in {SECONDS} s and {MEGABYTES} MB: {'; '.join(missed)}")


def run(folder: Path, only: str = "") -> None:
    """`only` is "inputs", "writes", or "writes" and a number of repeats, as in "writes:3"."""
    part, _, repeats = only.partition(":")
    errors = []
    for name, run_part in (("inputs", run_inputs), ("writes", run_writes)):
        if part in name:
            try:
                run_part(folder, repeats)
            except BenchmarkError as error:
                errors.append(str(error))
            print()
    if errors:
        raise BenchmarkError("; ".join(errors))
