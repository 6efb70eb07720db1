"""Saved diagnoses of real CMake builds of 1.5.0, each against the plain wheel of that version."""

import pytest

from buildcheck.causes.base import Case
from buildcheck.diagnosis.experiments import grading
from buildcheck.facts import saved
from tests.support import SAMPLES, buildcheck

FOLDER = SAMPLES / "source-builds"


def slowdowns_from_facts(name):
    result = saved.load(FOLDER / f"{name}.json")
    findings = grading.findings_of(Case(result.target, result.reference))
    return {finding.code for finding in findings if finding.kind == "slowdown"}


@pytest.mark.parametrize(
    ("name", "codes"),
    [
        ("minsize", {"compile-flags", "openmp-missing"}),
        ("debug", {"debug-build"}),
        ("int64", set()),
    ],
)
def test_the_facts_give_each_build_its_causes_and_the_gate_agrees(name, codes):
    assert slowdowns_from_facts(name) == codes
    assert buildcheck("check", FOLDER / f"{name}.json").returncode == (1 if codes else 0)


def test_the_hot_loop_of_a_build_for_size_is_shown_beside_the_wheels():
    shown = " ".join(buildcheck("diagnose", FOLDER / "minsize.json", "-v").stdout.split())
    assert "BatchNormForward" in shown
    assert "scalar here, 256-bit in the wheel" in shown
