import os
import signal

import pytest
from hypothesis import settings

from buildcheck.targets.machines.machine import Machine
from tests.support import SYSTEM_SKIP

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
    # Some machines need these for an old OpenBLAS to run at all.
    os.environ["BUILDCHECK_KEEP_ENV"] = "OPENBLAS_CORETYPE,OPENBLAS_L2_SIZE"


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
