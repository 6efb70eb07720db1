"""What keeps a candidate from winning."""

import dataclasses

import pytest
from msgspec.structs import replace

from buildcheck.diagnosis import outputs
from buildcheck.model.facts import Failure
from buildcheck.pick import vetting
from buildcheck.pick.candidates import Candidate
from buildcheck.targets.launch import WorkerFailed
from buildcheck.targets.replies import ModelOutputs
from buildcheck.targets.workloads.model import Model
from tests.logic.pick.scripted import TODAY, builds
from tests.logic.simulation import build

OTHER = "mxnet==1.3.1"


def verdict_on(monkeypatch, theirs):
    def computed(model, side):
        values = [[1.0, 2.0]] if side.launch.spec == TODAY else theirs()
        return ModelOutputs(
            digest="d", shapes=[[2]], values=values, again=values, half=False, chooses=False
        )

    def with_model(one):
        launch = dataclasses.replace(one.side.launch, workload=Model(name="alexnet"))
        return dataclasses.replace(one, side=dataclasses.replace(one.side, launch=launch))

    monkeypatch.setattr(outputs, "computed", computed)
    current, other = map(with_model, builds([TODAY, OTHER]))
    return vetting.Vetter(current.side)(Candidate(other, {}))


def test_a_models_outputs_must_match_todays(monkeypatch):
    assert verdict_on(monkeypatch, lambda: [[1.0, 2.000001]]) is None
    assert "its outputs differ" in verdict_on(monkeypatch, lambda: [[1.0, 2.5]]).message


def test_a_crash_while_computing_them_is_the_reason(monkeypatch):
    def crash():
        raise WorkerFailed(Failure("crash", "killed by SIGSEGV"))

    assert verdict_on(monkeypatch, crash).message == "killed by SIGSEGV"


@pytest.mark.parametrize(("kind", "barred"), [("wrong-result", True), ("error", False)])
def test_a_wrong_operator_bars_a_build_and_a_missing_one_does_not(kind, barred):
    facts = replace(build(OTHER), checked_kernels={"softmax": Failure(kind, "off by 3")})
    assert bool(vetting.miscomputed(facts)) == barred


def test_a_wheel_that_imports_only_with_our_repairs_cannot_win():
    failure = Failure("error", "SyntaxError: 'yield' inside list comprehension")
    facts = replace(build("mxnet==1.2.0"), unbridged_failure=failure, python_version="3.11.7")
    assert "does not import on Python 3.11.7" in vetting.import_failure(facts).message
