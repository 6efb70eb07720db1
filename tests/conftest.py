import ctypes.util
import os
import signal

import pytest
from hypothesis import settings

from buildcheck.targets.machines.machine import Machine
from tests.support import ROOT, SYSTEM_SKIP, need

STAGES = {"quick", "smoke", "timed"}  # the markers by which the Makefile picks tests

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption(
        "--no-system-skips", action="store_true", help="fail where a system package is missing"
    )


def pytest_configure(config):
    # A shell's background job ignores SIGINT, and so would every process that a test interrupts.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    os.environ.setdefault("BUILDCHECK_CACHE", str(config.cache.mkdir("buildcheck")))
    # With this, every start of buildcheck, pip or MXNet would compile it anew.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    # Or MXNet's import of distutils brings in all of setuptools, a quarter of a worker's start.
    os.environ["SETUPTOOLS_USE_DISTUTILS"] = "stdlib"
    # Some machines need these for an old OpenBLAS to run at all.
    os.environ["BUILDCHECK_KEEP_ENV"] = "OPENBLAS_CORETYPE,OPENBLAS_L2_SIZE"


@pytest.hookimpl(tryfirst=True)  # before -m deselects
def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.is_relative_to(ROOT / "tests/logic"):
            item.add_marker("quick")
        stages = STAGES & {marker.name for marker in item.iter_markers()}
        if len(stages) > 1:
            raise pytest.UsageError(f"{item.nodeid} would run twice; keep one of {sorted(stages)}")


def pytest_runtest_setup(item):
    if item.get_closest_marker("smoke"):
        # The wheels need these, and a machine with only Python and make may lack them.
        need(ctypes.util.find_library("gomp"), "libgomp1")
        need(ctypes.util.find_library("quadmath"), "libquadmath0")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    strict = item.config.getoption("--no-system-skips")
    if strict and report.skipped and SYSTEM_SKIP in str(report.longrepr):
        report.outcome, report.longrepr = "failed", report.longrepr[2]
    return report


@pytest.fixture
def machine():
    with Machine.local(timeout=60) as opened:
        yield opened
