"""When two runs of a workload count as the same work."""

import pytest

from buildcheck.targets.replies import Read, ScriptFailure, Tally
from buildcheck.timing.workloads import same_work
from buildcheck.timing.workloads.same_work import Run

CAUGHT = ScriptFailure(caught="MXNetError: no such operator")


def run(units=10, whole=False, **tally):
    return Run([Tally(error=CAUGHT, **tally)], units, whole)


def reading(*values, shape=(2,)):
    return run(reads={"job.py:3:0": Read(shape, values)})


@pytest.mark.parametrize(
    ("ours", "theirs", "whole", "worse"),
    [(1, 0, False, True), (2, 1, False, False), (3, 1, False, True), (1, 1, True, False)],
)
def test_errors_count_beyond_those_of_the_other_side(ours, theirs, whole, worse):
    runs = (run(whole=whole, failed_units=count) for count in (ours, theirs))
    assert bool(same_work.worse(*runs)) == worse


def test_nan_on_both_sides_is_the_same_work():
    assert same_work.worse(run(not_finite=True), run(not_finite=True)) is None


@pytest.mark.parametrize(
    ("ours", "theirs", "said"),
    [
        ({"Convolution": 20, "sgd_update": 80}, {"Convolution": 20, "multi_sgd_update": 10}, None),
        ({"dot": 25}, {"FullyConnected": 27}, None),
        ({"Convolution": 20}, {"Convolution": 20, "backward": 10}, "less work"),
        ({"Convolution": 40}, {"Convolution": 20}, "more work"),
        ({"Convolution": 20}, {"Convolution": 20, "dot": 1}, None),  # a rare validation pass
        ({"_plus_scalar": 10}, {"_plus_scalar": 100}, "less work"),
        ({}, {"_npi_dot": 10}, None),
        (None, {"dot": 10}, None),
    ],
)
def test_only_the_operators_that_releases_share_are_compared(ours, theirs, said):
    found = same_work.other_operators(run(operators=ours), run(operators=theirs))
    assert said in str(found) if said else found is None


@pytest.mark.parametrize(
    ("ours", "theirs", "comparable", "differ"),
    [
        (reading(0.5, 2.5), [reading(0.5, 1.5)] * 2, True, True),
        (reading(0.5, 2.5), [reading(0.5, 1.5)] * 2, False, False),
        (reading(0.5, 2.5), [reading(0.5, 1.5)], True, False),  # one run is no control
        (reading(0.5, 2.5), [reading(0.5, 1.5), reading(0.9, 1.5)], True, False),
        (reading(0.5, 1.51), [reading(0.5, 1.5)] * 2, True, False),
        (reading(1e-6, 0), [reading(3e-6, 0)] * 2, True, False),
        (reading(3, 7), [reading(3, 8)] * 2, True, False),  # classes
        (reading(shape=(3,)), [reading()] * 2, False, True),
        (reading(shape=(3,)), [reading(), reading(shape=(5,))], False, False),
    ],
)
def test_outputs_count_only_where_the_other_side_repeats_them(ours, theirs, comparable, differ):
    assert bool(same_work.other_outputs(ours, theirs, comparable)) == differ
