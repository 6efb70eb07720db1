"""--max-slowdown under variables that both sides get, on scripted times."""

import math
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from buildcheck.gate import inherited
from buildcheck.model.facts import Failure
from buildcheck.targets.launch import Launch
from buildcheck.timing.bench import paired, statistics
from tests.logic.gating import gated, inspected, rule, seen
from tests.logic.simulation import HOST, SimulatedLab

LIMIT = 1.25
DEBUG, HELPFUL, NEEDED = {"MXNET_MKLDNN_DEBUG": "1"}, {"GOMP_SPINCOUNT": "0"}, {"MXNET_HOME": "/m"}
COSTS = {"MXNET_MKLDNN_DEBUG": 2, "LD_PRELOAD": 3, "GOMP_SPINCOUNT": 0.4}


def checked(environ, build=1, keep=(), own=(), env=None, against_env=None, ignore=()):
    """The rule, and what was timed for the variables. `build` is what the target's build costs."""

    def cost(facts, given, kernel):
        if "MXNET_HOME" in environ and "MXNET_HOME" not in given:
            raise paired.Failed(Failure("error", "no such model"))
        factors = (COSTS.get(name, 1) for name in given)
        return math.prod(factors) * (build if facts.spec == "target" else 1)

    lab = SimulatedLab({"target": seen(), "reference": seen()}, cost)
    lab.workload_runs.own_variables = frozenset(own)
    machine = SimpleNamespace(environ=environ, host=HOST, place=None)
    sides = [
        lab.observe(Launch(machine, name, "python", changes=changes or {}))
        for name, changes in (("target", env), ("reference", against_env))
    ]
    pairs = statistics.MAX_PAIRS_FOR_LIMIT
    timed = tuple(lab.compare(sides, ["mlp"], "Timing", limit=LIMIT, max_pairs=pairs).values())
    groups = tuple(inherited.measure(lab, *sides, timed, LIMIT, frozenset(keep)))
    result = replace(inspected(sides[0].snapshot), kernels=timed, inherited=groups)
    return rule(gated(result, max_slowdown=LIMIT, ignore=ignore), "max-slowdown"), groups


@pytest.mark.parametrize("harmful", [DEBUG, {"LD_PRELOAD": "slow.so"}])
@pytest.mark.parametrize("beside", [{}, HELPFUL, NEEDED, {"OMP_DYNAMIC": "false"}])
def test_a_costly_variable_fails_by_name_whatever_is_set_beside_it(harmful, beside):
    found, _ = checked(harmful | beside)
    [name] = harmful
    assert (found.status, found.codes, found.fix) == ("fail", ("env-slowdown",), (f"unset {name}",))
    assert name in found.summary


@pytest.mark.parametrize("environ", [HELPFUL, NEEDED, HELPFUL | NEEDED, {"OMP_DYNAMIC": "false"}])
def test_other_variables_pass_and_hide_no_slow_build(environ):
    assert checked(environ)[0].status == "pass"
    assert checked(environ, build=2, ignore=["env-slowdown"])[0].status == "fail"


def test_a_reference_that_alone_is_slowed_hides_no_slow_build():
    assert checked(DEBUG, build=2, env=dict.fromkeys(DEBUG))[0].status == "fail"


def test_nothing_more_is_timed_without_such_a_variable_or_once_the_limit_is_exceeded():
    assert checked({"HOME": "/root"})[1] == checked(DEBUG, build=2)[1] == ()


@pytest.mark.parametrize("held", ["keep", "own"])
@pytest.mark.parametrize(
    ("environ", "status"),
    [(DEBUG, "undecided"), ({"OMP_NUM_THREADS": "64"}, "undecided"), (HELPFUL, "pass")],
)
def test_a_harmful_variable_that_cannot_be_cleared_is_no_pass(held, environ, status):
    found, groups = checked(environ, **{held: environ})
    assert (found.status, [group.kernels for group in groups]) == (status, [()])


def test_the_user_can_accept_the_variable():
    assert checked(DEBUG, ignore=["env-slowdown"])[0].status == "ignored"
    assert checked(DEBUG, keep=DEBUG, ignore=["env-slowdown"])[0].status == "ignored"
    assert checked(DEBUG, against_env=DEBUG)[0].status == "pass"
