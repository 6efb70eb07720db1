"""Which wheels and settings take part."""

import pytest
from msgspec.structs import replace

from buildcheck.errors import TargetError
from buildcheck.facts import catalogue
from buildcheck.model.facts import OpenMP
from buildcheck.pick import candidates
from buildcheck.pick.candidates import BLAS, MKLDNN, THREADS
from tests.logic.simulation import build


def names(facts, versions):
    return [wheel.requirement for wheel in candidates.wheels_for(facts, versions)]


@pytest.mark.parametrize(
    ("versions", "wheels"),
    [
        ("==1.1.0", ["mxnet-mkl==1.1.0", "mxnet==1.1.0.post0"]),
        ("==1.1.0.post0", ["mxnet==1.1.0.post0"]),
        (">1.9.0", ["mxnet==1.9.1"]),
        (">=2.0.0b1", ["mxnet==2.0.0b1"]),
    ],
)
def test_a_specifier_means_what_its_writer_meant(versions, wheels):
    assert names(build(), versions) == wheels


def test_a_cuda_build_meets_only_wheels_for_its_cuda():
    found = names(build("mxnet-cu117==1.9.1"), "")
    assert found and all("-cu11" in name for name in found)
    with pytest.raises(TargetError, match="no official wheel for this machine matches"):
        names(build("mxnet-cu117==1.9.1"), "<1.5")


def test_another_platform_has_only_its_settings():
    arm = replace(build(), architecture="aarch64")
    assert [name for name in names(arm, "") if "1.4" in name] == []


def test_each_build_gets_the_settings_that_it_has():
    old = build("mxnet==1.3.1", blas={"kernel": "Barcelona"})
    assert set(candidates.settings(old, ())) == {BLAS, THREADS}
    assert set(candidates.settings(build(), ())) == {MKLDNN, THREADS}
    assert set(candidates.settings(old, ["OPENBLAS_CORETYPE"])) == {THREADS}


def test_mkldnn_that_the_user_switched_off_is_tried_on():
    off = build(variables={"MXNET_MKLDNN_ENABLED": "0"}, mkldnn_active=False)
    assert candidates.settings(off, ())[MKLDNN] == [{"MXNET_MKLDNN_ENABLED": None}]


@pytest.mark.parametrize(("blas", "counts"), [(4, ["8", "2", "1"]), (8, ["8", "4", "2", "1"])])
def test_todays_count_is_tried_only_if_the_blas_ignores_it(blas, counts):
    facts = build(blas={"threads": blas}, openmp=OpenMP(("libgomp.so.1",), 4))
    assert [one["OMP_NUM_THREADS"] for one in candidates.settings(facts, ())[THREADS]] == counts


def test_a_nearer_release_and_the_same_flavour_are_smaller_changes():
    order = ["mxnet==1.4.1", "mxnet-mkl==1.4.0.post0", "mxnet==1.4.0.post0", "mxnet-mkl==1.1.0"]
    found = [candidates.distance(catalogue.find(name), build("mxnet-mkl==1.4.1")) for name in order]
    assert found == sorted(set(found))
