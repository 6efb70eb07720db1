"""Runs buildcheck as a user would, and finds what tests need from the system."""

import contextlib
import functools
import json
import os
import platform
import shutil
import subprocess
import sys
import time
from pathlib import Path

import jsonschema
import msgspec
import psutil
import pytest
from buildcheck.probes.native import binaries

from benchmarks.environments import empty_venv, find_python
from buildcheck.facts.binary import NEEDLES, SYMBOLS, Binary

ROOT = Path(__file__).parent.parent
SAMPLES = ROOT / "tests/samples"
SCHEMA = json.loads((ROOT / "buildcheck/schema.json").read_text())
VALIDATOR = jsonschema.Draft202012Validator(SCHEMA)  # `validate` would check the schema each time
COMMAND = [sys.executable, "-m", "buildcheck"]
SYSTEM_SKIP = "needs the system package"
# Some machines need these for an old OpenBLAS to run at all.
MACHINE_VARIABLES = {
    name: os.environ[name]
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
    if name in os.environ
}
# Spares a diagnosis the search for the best thread count.
NO_THREAD_SWEEP = ("--keep-env", "OMP_NUM_THREADS")
# For a test that needs a time, and no verdict: noise would otherwise add up to 16 pairs of starts.
ONE_PAIR = ("--budget", "0.1")

runs_x86_wheels = pytest.mark.skipif(
    platform.machine() != "x86_64", reason="the official wheels run on x86-64 only"
)


def need(found, package):
    if not found:
        pytest.skip(f"{SYSTEM_SKIP} {package}")
    return found


def need_program(name):
    return need(shutil.which(name), name)


def need_python(version):
    return need(find_python(version), f"python{version}, with pip")


def pip_install(venv, *packages):
    python = venv / "bin/python"
    subprocess.run([python, "-m", "pip", "install", "-q", "--no-compile", *packages], check=True)
    # buildcheck writes no bytecode there. This compiles just what is imported, as far as it gets.
    subprocess.run([python, "-c", "import numpy, mxnet"], capture_output=True)


def make_venv(python, folder, *packages):
    """Copies an empty one, less the scripts that name its folder, to spare setting up pip."""
    scripts = shutil.ignore_patterns("activate*", "pip3*")
    shutil.copytree(empty_venv(python), folder, symlinks=True, ignore=scripts, dirs_exist_ok=True)
    (folder / "bin/pip").unlink()
    if packages:
        pip_install(folder, *packages)
    return folder


def buildcheck(*arguments, env=None, **options):
    return subprocess.run(
        [*COMMAND, *map(str, arguments)],
        env={**os.environ, **(env or {})},
        capture_output=True,
        text=True,
        timeout=900,
        **options,
    )


def _with_json(arguments):
    """Before a script's own arguments."""
    end = arguments.index("--") if "--" in arguments else len(arguments)
    return [*arguments[:end], "--json", *arguments[end:]]


def document(command, *arguments, **options):
    """What a successful `--json` run prints, checked against the shipped schema."""
    done = buildcheck(command, *_with_json(arguments), **options)
    assert done.returncode == 0, done.stderr
    result = json.loads(done.stdout)
    VALIDATOR.validate(result)
    return result


@functools.cache
def inspected(wheel):
    """An official wheel's plain inspection, made once and shared. Do not change it."""
    return document("inspect", f"pip:{wheel}")


def error_line(done):
    """The one line of a refusal."""
    assert done.returncode == 2, done.stderr
    assert done.stdout == ""
    progress = ("Copying", "Downloading", "Unpacking", "Examining", "Starting")
    lines = [line for line in done.stderr.splitlines() if not line.startswith(progress)]
    assert len(lines) == 1, done.stderr
    [line] = lines
    assert line.startswith("buildcheck: ")
    assert "; " in line, "an error names the cause, then the next step"
    return line


def refusing(calls):
    """The words that run a command on a system without these calls."""
    return [sys.executable, str(ROOT / "tests/refusing.py"), calls] if calls else []


def marked(mark):
    """The processes that have a variable with this value."""
    found = psutil.process_iter(["environ"], ad_value={})
    return [process for process in found if mark in (process.info["environ"] or {}).values()]


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


@contextlib.contextmanager
def started(*arguments, env=None):
    """A run that the test will signal."""
    with subprocess.Popen(
        [*COMMAND, *map(str, arguments)],
        env={**os.environ, **(env or {})},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
    ) as run:
        try:
            yield run
        finally:
            run.kill()


def read_binary(path):
    found = binaries.describe(str(path), NEEDLES, SYMBOLS)
    return msgspec.convert(found, Binary) if found else Binary(str(path))


def finding(result, code):
    [found] = [f for f in result["findings"] if f["code"] == code]
    return found


def codes(result, *kinds):
    return [f["code"] for f in result["findings"] if not kinds or f["kind"] in kinds]


def states(build):
    return {name: feature["state"] for name, feature in build["features"].items()}


def statuses(result):
    return {kernel["name"]: kernel["status"] for kernel in result["kernels"]}
