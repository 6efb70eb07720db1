"""A limit of ulimit is blamed only where it is low and fits the failure."""

import pytest

from buildcheck.causes.base import Case
from buildcheck.causes.install import failures
from buildcheck.facts.failures import failure_of
from buildcheck.model.facts import Failure
from tests.logic.simulation import build

SEGFAULT = failure_of({"exit": -11, "log": ""})
NO_THREAD = Failure("error", "MXNetError: Resource temporarily unavailable")
USUAL = {"processes": 63000, "open_files": 1024}


def blamed(limits, **facts):
    [found] = failures.detect(Case(build(limits=USUAL | limits, **facts), None))
    return found


@pytest.mark.parametrize(
    ("failure", "limits", "named"),
    [
        (SEGFAULT, {"address_space": 500000 << 10}, "ulimit -v 500000"),
        (Failure("hang", "no answer in 120 s"), {"data": 300000 << 10}, "ulimit -d 300000"),
        (NO_THREAD, {"address_space": 800000 << 10}, "ulimit -v 800000"),
        (NO_THREAD, {"processes": 12}, "ulimit -u 12"),
        (Failure("error", "OSError: [Errno 24] Too many open files"), {}, "ulimit -n 1024"),
    ],
)
def test_a_low_limit_is_named_in_place_of_the_blas(failure, limits, named):
    for facts in ({"failure": failure}, {"checked_kernels": {"softmax": failure}}):
        found = blamed(limits, **facts)
        assert found.summary.count("ulimit") == 1 and named in found.summary
        assert "BLAS" not in " ".join(found.details + found.fix)


def test_a_generous_limit_is_only_mentioned():
    found = blamed({"address_space": 64 << 30}, failure=SEGFAULT)
    assert found.summary == "Importing MXNet crashes"
    assert "ulimit -v" in found.details[-1]


def test_a_low_limit_is_not_blamed_for_another_error():
    found = blamed({"address_space": 1 << 30}, failure=Failure("error", "KeyError: 'x'"))
    assert "ulimit" not in " ".join([found.summary, *found.details])
