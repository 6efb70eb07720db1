"""Runs buildcheck as a user would, and keeps each result for a closer look."""

import os
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

import msgspec

from buildcheck.model.results import Diagnosis

BUILDCHECK = (sys.executable, "-m", "buildcheck")
RESULTS = Path(__file__).parent / "results"
# Some machines need these two for an old OpenBLAS to run at all.
MACHINE_VARIABLES = {"BUILDCHECK_KEEP_ENV": "OPENBLAS_CORETYPE,OPENBLAS_L2_SIZE"}


def diagnose(
    name: str, arguments: Sequence[str], inherited: Mapping[str, str] | None = None
) -> tuple[Diagnosis, float]:
    """The result, and the seconds that it took."""
    started = time.perf_counter()
    done = subprocess.run(
        [*BUILDCHECK, "diagnose", "--json", *arguments],
        env={**os.environ, **MACHINE_VARIABLES, **(inherited or {})},
        capture_output=True,
    )
    seconds = time.perf_counter() - started
    if done.returncode:
        sys.exit(done.stderr.decode())
    RESULTS.mkdir(exist_ok=True)
    (RESULTS / f"{name}.json").write_bytes(done.stdout)
    return msgspec.json.decode(done.stdout, type=Diagnosis), seconds


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def heading(*cells: str) -> None:
    row(*cells)
    row(*["---"] * len(cells))
