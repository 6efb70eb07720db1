"""The accuracy benchmark must not flatter buildcheck."""

import pytest

from benchmarks import faults
from benchmarks.accuracy import Score, score
from buildcheck.model.results import Finding

IN_EXPF = faults.place("libport.so", "port_expf")


def finding(code, *subjects, grade="measured"):
    return Finding(code=code, kind="slowdown", grade=grade, summary="", subjects=subjects)


RIGHT = finding("library-slower", "libport.so", "port_expf")


@pytest.mark.parametrize(
    "named, expected",
    [
        ([RIGHT], Score(True)),
        ([], Score(False)),
        ([finding("unexplained"), RIGHT], Score(False)),
        ([finding("library-slower", "libport.so")], Score(False)),
        ([finding("library-slower", "libm.so.6", "port_expf")], Score(False)),
        ([RIGHT, finding("blas-slow", grade="proven")], Score(True, false_proofs=1)),
    ],
)
def test_only_the_planted_place_in_first_rank_is_right(named, expected):
    assert score(named, [IN_EXPF]) == expected


def test_a_stripped_library_must_not_borrow_a_name():
    assert faults.nameless_place(finding("library-slower", "libport.so"))
    assert not faults.nameless_place(finding("library-slower", "libport.so", "port_free"))


def test_both_of_two_causes_must_lead():
    causes = [IN_EXPF, faults.code("mkldnn-missing")]
    assert score([finding("mkldnn-missing"), RIGHT], causes).first
    assert not score([RIGHT, finding("unexplained"), finding("mkldnn-missing")], causes).first
