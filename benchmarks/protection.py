"""What it costs to protect a user's files from a workload, and buildcheck from oversized input."""

import random
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import median, quantiles

from benchmarks.running import BUILDCHECK, BenchmarkError, diagnose, heading, row, watch

WHEEL = "pip:mxnet==1.9.1"
ORDER = (True, False, False, True)  # protected or not: a steady drift falls on both alike
SLOWEST, RESAMPLES = 1.03, 4000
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


def _batch_seconds(name: str, folder: Path, protected: bool) -> list[float]:
    """The best block of each fresh process. Both sides run the same wheel, so all of them count."""
    script, written = folder / "products.py", folder / "written"
    script.write_text(SCRIPT)
    written.unlink(missing_ok=True)
    arguments = [WHEEL, "--no-experiments", "--workload", str(script)]
    if not protected:
        arguments.append("--allow-writes")
    result, _ = diagnose(name, [*arguments, "--", str(written)])
    if written.exists() == protected:
        raise BenchmarkError(f"{name} did not treat the script's writes as it was asked to")
    [timed] = result.kernels
    return list(map(min, [*timed.target_samples.seconds, *timed.reference_samples.seconds]))


def _interval(ours: Sequence[float], theirs: Sequence[float]) -> tuple[float, float]:
    """95%, of the ratio of the medians, by resampling the processes."""
    draw = random.Random(0).choices
    ratios = [
        median(draw(ours, k=len(ours))) / median(draw(theirs, k=len(theirs)))
        for _ in range(RESAMPLES)
    ]
    cuts = quantiles(ratios, n=40)
    return cuts[0], cuts[-1]


def run_writes(folder: Path, repeats: str = "") -> None:
    """Each repeat is four diagnoses, and narrows the interval."""
    seconds: dict[bool, list[float]] = {True: [], False: []}
    for number, protected in enumerate(ORDER * int(repeats or 1)):
        name = f"writes-{number}-{'protected' if protected else 'allowed'}"
        seconds[protected] += _batch_seconds(name, folder, protected)
    ours, theirs = seconds[True], seconds[False]
    low, high = _interval(ours, theirs)
    answer = "yes" if high < SLOWEST else "undecided"
    if low > SLOWEST:
        answer = "NO"
    heading("Processes", "Protected, ms", "`--allow-writes`, ms", "Ratio", "95%", "Under 3%")
    slow, fast = median(ours), median(theirs)
    figures = (f"{figure:.3f}" for figure in (slow * 1e3, fast * 1e3, slow / fast))
    row(f"{len(ours)} and {len(theirs)}", *figures, f"{low:.3f} to {high:.3f}", answer)
    if answer == "NO":
        raise BenchmarkError("write protection slows a batch by more than 3%")


def _zipped(path: Path, start: bytes, unit: bytes, end: bytes, megabytes: int) -> str:
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("report.json", start + unit * (megabytes * 10**6 // len(unit)) + end)
    return str(path)


def _oversized(folder: Path) -> Iterator[tuple[str, list[str]]]:
    nested = folder / "nested.toml"
    nested.write_text("require = " + "[" * 20_000 + "]" * 20_000)
    yield "a policy nested 20,000 deep", ["check", WHEEL, "--policy", str(nested)]
    yield "`--policy /dev/zero`", ["check", WHEEL, "--policy", "/dev/zero"]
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
