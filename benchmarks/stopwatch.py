"""Checks that a plant slows MXNet on this CPU, without any of buildcheck's timing code."""

import json
import math
import os
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from benchmarks.running import BenchmarkError, working_python

SCRIPT = Path(__file__).with_name("stopwatch_script.py")
PICTURE = SCRIPT.parent.parent / "probes/kernels/picture.jpg"


@dataclass(frozen=True)
class Setup:
    package_folder: Path  # the one that holds mxnet/
    variables: Mapping[str, str]


def _round(setups: Sequence[Setup], arguments: Sequence[str]) -> list[list[dict[str, float]]]:
    """Fresh processes import at once, to save time. Then each is timed alone, and ends."""
    with ExitStack() as stack:
        processes = [
            stack.enter_context(
                subprocess.Popen(
                    [working_python(), SCRIPT, *arguments],
                    env={**os.environ, **setup.variables, "PYTHONPATH": str(setup.package_folder)},
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.PIPE,
                    text=True,
                )
            )
            for setup in setups
        ]
        imported = [process.stdout.readline() for process in processes if process.stdout]
        replies = [process.communicate("\n") for process in processes]
    for setup, file, process, (_, errors) in zip(setups, imported, processes, replies, strict=True):
        if process.returncode or not Path(file).is_relative_to(setup.package_folder):
            raise BenchmarkError(f"the stopwatch could not time {setup.package_folder}: {errors}")
    return [json.loads(output.splitlines()[-1]) for output, _ in replies]


def ratios(planted: Setup, healthy: Setup, kernels: Sequence[str]) -> list[float]:
    """For each kernel, the planted side's time over the healthy side's, in their best processes."""
    arguments = [str(PICTURE), *kernels]
    # The two rounds run in opposite orders, so that a drift in the machine's speed cancels.
    first_planted, first_healthy = _round([planted, healthy], arguments)
    second_healthy, second_planted = _round([healthy, planted], arguments)
    found = []
    for number, name in enumerate(kernels):
        slow = first_planted[number], second_planted[number]
        fast = first_healthy[number], second_healthy[number]
        if not math.isclose(slow[0]["checksum"], fast[0]["checksum"], rel_tol=1e-3):
            raise BenchmarkError(f"the plant changes the result of {name}")
        found.append(min(run["seconds"] for run in slow) / min(run["seconds"] for run in fast))
    return found
