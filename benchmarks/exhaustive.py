"""Times every wheel under every mix of settings by a stopwatch, without any of pick's code."""

import itertools
import os
import random
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from packaging.specifiers import SpecifierSet

from buildcheck.facts import catalogue
from buildcheck.targets.spec import PipWheel
from buildcheck.targets.wheels.cache import Cache, default_root
from buildcheck.targets.wheels.store import Store

STOPWATCH = Path(__file__).with_name("batch_stopwatch.py")
MKLDNN_OFF = {
    "MXNET_MKLDNN_ENABLED": "0",
    "MXNET_USE_MKLDNN_RNN": "0",
    "MXNET_STORAGE_FALLBACK_LOG_VERBOSE": "0",
}


@dataclass(frozen=True, eq=False)
class Setup:
    title: str
    python: str
    variables: Mapping[str, str | None]
    folder: Path | None = None  # that holds mxnet/, if not the installed one


def _settings(wheel: catalogue.OfficialWheel) -> Iterator[dict[str, str]]:
    cpus = len(os.sched_getaffinity(0))
    # Unset, MXNet takes half.
    counts = {cpus >> halvings for halvings in range(cpus.bit_length())} - {cpus // 2}
    settings = [[{"OMP_NUM_THREADS": str(count)} for count in sorted(counts)]]
    if wheel.build.blas.vendor == "openblas" and "OPENBLAS_CORETYPE" not in os.environ:
        if "avx2" in Path("/proc/cpuinfo").read_text().split():
            settings.append([{"OPENBLAS_CORETYPE": "Haswell"}])
    if wheel.build.state("mkldnn") == "on" and (catalogue.release(wheel.version) or ()) >= (1, 3):
        settings.append([MKLDNN_OFF])
    for mix in itertools.product(*([{}, *values] for values in settings)):
        yield {name: value for setting in mix for name, value in setting.items()}


def everything(python: str, versions: str) -> Iterator[Setup]:
    """It downloads the wheels that the cache lacks."""
    store = Store(Cache(default_root()))
    for wheel in catalogue.references():
        if wheel.build.state("cuda") != "on" and wheel.version in SpecifierSet(versions):
            folder = store.wheel(PipWheel(wheel.name, wheel.version))
            for variables in _settings(wheel):
                shown = [f"{n}={v}" for n, v in variables.items() if n not in list(MKLDNN_OFF)[1:]]
                yield Setup(" ".join([wheel.requirement, *shown]), python, variables, folder)


def _seconds(setup: Setup, script: Sequence[str]) -> float | None:
    environ = {**os.environ, **setup.variables, "PYTHONPATH": str(setup.folder or "")}
    done = subprocess.run(
        [setup.python, str(STOPWATCH), *script],
        env={name: value for name, value in environ.items() if value},
        cwd=Path(script[0]).parent,
        capture_output=True,
        text=True,
    )
    if done.returncode:
        return None
    seconds, _, package = done.stdout.splitlines()[-1].partition(" ")
    assert Path(package).is_relative_to(setup.folder or "/"), package
    return float(seconds)


def timed(setups: Sequence[Setup], script: Sequence[str], passes: int) -> dict[Setup, float]:
    """Seconds a batch, the fastest first. One that fails is left out, and not tried again."""
    times: dict[Setup, list[float]] = {setup: [] for setup in setups}
    for _ in range(passes):
        for setup in random.sample(list(times), len(times)):
            if seconds := _seconds(setup, script):
                times[setup].append(seconds)
            else:
                del times[setup]
    return dict(sorted(((s, median(its)) for s, its in times.items()), key=lambda pair: pair[1]))
