"""A running server, a C++ program and other frameworks: the answer, and what it costs."""

import os
import re
import subprocess
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from benchmarks import environments
from benchmarks.running import (
    BUILDCHECK,
    BenchmarkError,
    diagnose,
    heading,
    row,
    save,
    shown,
    slowdowns,
    watch,
    working_python,
)
from benchmarks.serving import EXAMPLES, serving
from buildcheck.model.results import Diagnosis

PROGRAMS = Path(__file__).parent / "programs"
NATIVE = "pip:mxnet-native==1.8.0.post0"
BACK_ENDS = ("mxnet", "tensorflow")
MOST_IMPORTS, STOPWATCH_ERROR, STOPWATCH_PAIRS = 150, 0.15, 5


@dataclass(frozen=True)
class Outcome:
    title: str
    result: Diagnosis
    seconds: float
    right: bool
    remark: str = ""


def compiled_example(folder: Path) -> tuple[Path, str]:
    """The C++ program, and the folder of the library without MKLDNN that it was linked with."""
    inspected = save("native", watch([*BUILDCHECK, "inspect", NATIVE, "--json"]).stdout)
    libraries, program = os.path.dirname(inspected.target.library or ""), folder / "convolve"
    linking = [f"-L{libraries}", "-lmxnet", "-Wl,--allow-shlib-undefined"]
    subprocess.run(["g++", "-O2", EXAMPLES / "convolve.cc", *linking, "-o", program], check=True)
    return program, libraries


def _proven(result: Diagnosis) -> list[str]:
    return [finding.code for finding in slowdowns(result) if finding.grade == "proven"]


def _keras_python() -> str:
    if not (python := environments.find_python("3.6")):
        raise BenchmarkError("Keras on TensorFlow 1 needs Python 3.6")
    return environments.keras(python)


def _server(_: Path) -> Iterator[Outcome]:
    title = "gunicorn with `OMP_NUM_THREADS` at 32 for each CPU"
    with serving(_keras_python(), {"OMP_NUM_THREADS": str(32 * (os.cpu_count() or 1))}) as server:
        result, seconds = diagnose(title, [f"pid:{server.pid}"])
    right = _proven(result)[:1] == ["threads-oversubscribed"] and not server.failed
    remark = f"{server.failed} of {server.answered + server.failed} requests failed"
    yield Outcome(title, result, seconds, right, remark)


def _cpp(folder: Path) -> Iterator[Outcome]:
    title, (program, libraries) = "`convolve.cc` on mxnet-native", compiled_example(folder)
    line = f"LD_LIBRARY_PATH={libraries} {program}"
    result, seconds = diagnose(title, ["--command", line, "--step", "^step"])
    right = _proven(result)[:1] == ["mkldnn-missing"]
    yield Outcome(title, result, seconds, right, f"{result.kernels[0].ratio:.2f}x")


def _keras(folder: Path) -> Iterator[Outcome]:
    title, python = "`keras_mnist.py`, MXNet against TensorFlow 1", _keras_python()
    script = str(EXAMPLES / "keras_mnist.py")
    ours, theirs = (f"KERAS_BACKEND={name}" for name in BACK_ENDS)
    result, seconds = diagnose(
        title, [python, "--env", ours, "--against-env", theirs, "--workload", script]
    )

    def stopwatch(back_end: str) -> float:
        command = [python, str(PROGRAMS / "keras_stopwatch.py"), script]
        variables = {"KERAS_BACKEND": back_end, "HOME": str(folder)}  # Keras saves its settings
        return float(watch(command, variables=variables).stdout)

    timed = median(stopwatch("mxnet") / stopwatch("tensorflow") for _ in range(STOPWATCH_PAIRS))
    said = result.kernels[0].ratio or 0
    placed = any(f.code == "other-framework" and f.subjects for f in result.findings)
    right = placed and abs(said / timed - 1) <= STOPWATCH_ERROR
    yield Outcome(title, result, seconds, right, f"{said:.2f}x; by stopwatch {timed:.2f}x")


def _twins(name: str, python: str, script: str, words: Sequence[str]) -> Iterator[Outcome]:
    """`words` choose the slow one, and its healthy twin."""
    for word, wanted in zip(words, (["input-bound"], []), strict=True):
        title = f"{name}, `{script} {word}`"
        result, seconds = diagnose(
            title, [python, "--workload", str(PROGRAMS / script), "--", word]
        )
        right = [f.code for f in slowdowns(result)] == _proven(result) == wanted
        waiting = result.sides[0].waiting_share if result.sides else None
        yield Outcome(title, result, seconds, right, f"waits {waiting or 0:.0%}")


def _tensorflow(_: Path) -> Iterator[Outcome]:
    yield from _twins("TensorFlow 1", _keras_python(), "tensorflow_feed.py", ("lists", "arrays"))
    python = environments.tensorflow2()
    yield from _twins("TensorFlow 2", python, "tensorflow_eager.py", ("slow", "quick"))


def _pytorch(_: Path) -> Iterator[Outcome]:
    yield from _twins("PyTorch", environments.pytorch(), "pytorch_loader.py", ("slow", "quick"))


CASES: dict[str, Callable[[Path], Iterator[Outcome]]] = {
    "server": _server,
    "cpp": _cpp,
    "keras": _keras,
    "tensorflow": _tensorflow,
    "pytorch": _pytorch,
}


def run(folder: Path, only: str = "") -> None:
    python, missed = working_python(), []
    for wheel in ("pip:mxnet==1.9.1", "pip:mxnet==1.8.0.post0"):  # so that no download is timed
        watch([*BUILDCHECK, "inspect", wheel])
    heading("Comparison", "Slowdowns", "Also", "Seconds", "Bare imports")
    for name in filter(re.compile(only).search, CASES):
        for outcome in CASES[name](folder):
            bare = median(watch([python, "-c", "import mxnet"]).seconds for _ in range(3))
            imports, found = outcome.seconds / bare, shown(slowdowns(outcome.result))
            row(outcome.title, found, outcome.remark, f"{outcome.seconds:.0f}", f"{imports:.0f}")
            if not outcome.right or imports > MOST_IMPORTS:
                missed.append(outcome.title)
    if missed:
        raise BenchmarkError(f"wrong, or over {MOST_IMPORTS} bare imports: {'; '.join(missed)}")
