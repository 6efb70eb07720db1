"""Recorded builds, as the gate sees them."""

from msgspec.structs import replace

from buildcheck.causes.base import Case
from buildcheck.diagnosis.conclusions import from_facts
from buildcheck.diagnosis.examination import Reference
from buildcheck.facts import catalogue
from buildcheck.gate import run
from buildcheck.gate.policy import Policy
from buildcheck.targets.request import Request
from tests.logic.simulation import build


def seen(wheel="mxnet==1.9.1", **changes):
    live = {
        "library": "/venv/mxnet/libmxnet.so",
        "library_size": catalogue.find(wheel).library_size,
        "checked_kernels": {"gemm-small": None},
    }
    return build(wheel, **live | changes)


def inspected(target):
    match = catalogue.match(target)
    stored = catalogue.find(match.wheel).build if match.wheel else None
    return from_facts(Case(target, stored), Reference(stored, None, match), "simulated")


def gated(result, baseline=None, **policy):
    request = Request(kernels=policy.get("kernels", ()))
    return replace(result, gate=run.judge(result, Policy(**policy), request, baseline))


def rule(result, name):
    [found] = [rule for rule in result.gate.rules if rule.name == name]
    return found


def blocking(result):
    return {rule.name: rule.status for rule in result.gate.rules if rule.blocks}
