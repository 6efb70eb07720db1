"""The gate's rules on recorded builds."""

import pytest
from msgspec.structs import replace

from buildcheck.facts import catalogue
from buildcheck.gate import defaults, policy
from buildcheck.model.causes import every_cause
from buildcheck.model.facts import Blas, Failure, Feature, OpenMP, Snapshot
from buildcheck.model.gpu import Gpu, GpuCode, Gpus
from buildcheck.model.linking import Shadow
from buildcheck.model.pasted import Paste
from buildcheck.model.results import Finding
from tests.logic.gating import blocking, gated, inspected, rule, seen
from tests.logic.simulation import HOST

SWITCHED_OFF = {"mkldnn_active": False, "variables": {"MXNET_MKLDNN_ENABLED": "0"}}
TWO_LIBRARIES = ("/mxnet/lib/libmxnet.so", "/mxnet/build/libmxnet.so")


def checked(target, baseline=None, **wanted):
    return gated(inspected(target), baseline and inspected(baseline), **wanted)


@pytest.mark.parametrize("wheel", [wheel.requirement for wheel in catalogue.references()])
def test_an_official_wheel_fails_only_if_its_release_has_one_with_mkldnn(wheel):
    result = checked(seen(wheel, gpus=Gpus()))
    lacks = result.reference.state("mkldnn") != result.target.state("mkldnn")
    expected = {"features": "fail"} if lacks else {}
    if wheel.partition("==")[2].startswith("0.") and result.target.state("debug") == "unknown":
        expected["optimised"] = "undecided"  # a tenth of 0.11's functions look unoptimised
    assert blocking(result) == expected
    assert result.gate.passed != bool(expected)


@pytest.mark.parametrize(
    ("changes", "name", "code"),
    [
        ({"features": {"mkldnn": "off"}}, "features", "mkldnn-missing"),
        ({"features": {"openmp": "off"}}, "features", "openmp-missing"),
        ({"features": {"jpeg_simd": "off"}}, "features", "jpeg-slow"),
        (SWITCHED_OFF, "features", "env-slowdown"),
        ({"features": {"debug": "on"}}, "optimised", "debug-build"),
        ({"blas": {"vendor": "reference"}}, "blas", "blas-slow"),
        ({"unbridged_failure": Failure("error", "np.bool")}, "imports", "numpy-incompatible"),
        ({"checked_kernels": {"mlp": Failure("wrong-result", "off")}}, "results", "wrong-result"),
        ({"overlapping": ("mxnet==1.9.1", "mxnet-cu117==1.9.1")}, "install", "wheels-overlap"),
        ({"shadow": Shadow("older-build", *TWO_LIBRARIES)}, "install", "library-shadowed"),
    ],
)
def test_a_fault_fails_its_own_rule_until_its_code_is_ignored(changes, name, code):
    result = checked(seen(**changes))
    assert (blocking(result), rule(result, name).codes) == ({name: "fail"}, (code,))
    assert rule(result, name).fix
    for waiver in (code, name):
        waived = checked(seen(**changes), ignore=(waiver,))
        assert (waived.gate.outcome, rule(waived, name).status) == ("pass", "ignored")


def test_ignoring_one_lack_leaves_the_other():
    target = seen(features={"mkldnn": "off", "openmp": "off"})
    features = rule(checked(target, ignore=("mkldnn-missing",)), "features")
    assert (features.status, "OpenMP" in features.summary) == ("fail", True)
    assert not any("MKLDNN" in fix for fix in features.fix)


def test_lacks_that_cost_no_speed_pass():
    lacks = dict.fromkeys(("s3", "dist_kvstore", "turbojpeg", "opencv", "jpeg_simd"), "off")
    assert checked(seen("mxnet-mkl==1.6.0", features=lacks)).gate.passed


@pytest.mark.parametrize("code", [*every_cause(), "one-of-a-later-release"])
def test_any_blocker_fails_some_rule(code):
    blocker = Finding(code=code, kind="blocker", grade="observed", summary="It is broken")
    assert gated(replace(inspected(seen()), findings=(blocker,))).gate.outcome == "fail"


def test_every_default_rule_can_be_ignored_by_name():
    assert set(defaults.RULES) <= set(policy.RULE_NAMES)
    assert not set(policy.RULE_NAMES) & set(every_cause())


@pytest.mark.parametrize(
    ("changes", "name"),
    [
        ({"features": {"mkldnn": "unknown"}}, "features"),
        ({"features": {"debug": "unknown"}}, "optimised"),
        ({"blas": {"vendor": "unknown"}}, "blas"),
        ({"blas": {"vendor": "flexiblas"}}, "blas"),
        ({"checked_kernels": {}}, "results"),
        ({"version": None}, "features"),
    ],
)
def test_an_unknown_fact_is_undecided(changes, name):
    result = checked(seen(**changes))
    assert (result.gate.outcome, blocking(result)) == ("undecided", {name: "undecided"})
    assert checked(seen(**changes), ignore=(name,)).gate.passed


def test_pasted_options_do_not_show_that_it_runs_or_which_blas_loads():
    paste = Snapshot(spec="config.mk", blas=Blas("openblas", "USE_BLAS"), pasted=Paste())
    result = checked(paste, require=("blas=openblas",))
    assert {rule.status for rule in result.gate.rules} == {"undecided"}


def test_with_no_matching_wheel_the_features_rule_is_skipped_and_says_why():
    result = checked(seen(architecture="ppc64", features={"mkldnn": "off"}))
    assert (result.gate.outcome, rule(result, "features").status) == ("pass", "skipped")
    assert "ppc64" in rule(result, "features").summary


@pytest.mark.parametrize(
    ("name", "required", "forbidden"),
    [
        ("opencv", "pass", "fail"),
        ("s3", "fail", "pass"),
        ("lapack", "undecided", "undecided"),
        ("blas=openblas", "pass", "fail"),
        ("blas=mkl", "fail", "pass"),
    ],
)
def test_requiring_and_forbidding(name, required, forbidden):
    target = seen(features={"lapack": "unknown"})
    assert checked(target, require=(name,)).gate.outcome == required
    assert checked(target, forbid=(name,)).gate.outcome == forbidden


@pytest.mark.parametrize("changes", [{"features": {"mkldnn": "off"}}, SWITCHED_OFF])
def test_a_requirement_is_not_waived_with_the_default_rule(changes):
    ignore = ("mkldnn-missing", "env-slowdown")
    result = checked(seen(**changes), require=("mkldnn",), ignore=ignore)
    assert blocking(result) == {"require mkldnn": "fail"}


def cuda_build(**facts):
    target = seen(**{"gpu_code": GpuCode(("8.6", "9.0"))} | facts)
    return replace(target, features=target.features | {"cuda": Feature("on", "simulated", "11.7")})


H100 = Gpus((Gpu("NVIDIA H100", "9.0"),), "580.178.04", "13.0")


@pytest.mark.parametrize(
    ("facts", "status", "says"),
    [
        ({"gpus": H100}, "pass", "H100"),
        ({"gpus": H100, "gpu_code": None}, "undecided", "not read"),
        ({"gpus": Gpus()}, "skipped", "--gpu-arch"),
        ({"gpus": Gpus(), "gpu_arch": "8.6"}, "pass", "8.6"),
        ({"gpus": Gpus(problem="Driver/library version mismatch")}, "undecided", "mismatch"),
        ({"gpus": H100, "gpu_code": GpuCode(("8.6",))}, "fail", "no code that runs"),
        ({"gpus": H100, "gpu_code": GpuCode(ptx=("7.5",))}, "pass", "H100"),
        ({"gpus": Gpus(), "gpu_arch": "7.0"}, "fail", "7.0"),
        ({"gpus": replace(H100, cuda_version="10.2")}, "fail", "CUDA 10.2"),
        ({"gpus": replace(H100, devices=(Gpu("H100", "9.0", visible=False),))}, "fail", "hides"),
        ({"gpus": None}, "undecided", "none is recorded"),
    ],
)
def test_the_gpu_rule(facts, status, says):
    judged = rule(checked(cuda_build(**facts)), "gpu")
    assert (judged.status, says in judged.summary) == (status, True)


def test_a_cpu_wheel_passes_beside_a_gpu_unless_it_is_meant_for_one():
    assert checked(seen(gpus=H100)).gate.passed
    assert blocking(checked(seen(gpu_arch="9.0"))) == {"gpu": "fail"}


@pytest.mark.parametrize(
    ("now", "status", "says"),
    [
        ({}, "pass", "No feature was lost"),
        ({"features": {"dist_kvstore": "off"}}, "fail", "kvstore was on"),
        ({"features": {"debug": "on"}}, "fail", "unoptimised code was off"),
        ({"features": {"s3": "on"}}, "pass", "S3 was off"),
        ({"features": {"lapack": "unknown"}}, "undecided", "LAPACK was on"),
        ({"library_size": 1}, "fail", "size in bytes was"),
        ({"version": "1.9.0"}, "fail", "version was 1.9.1"),
        ({"official_wheel": None}, "fail", "wheel was mxnet==1.9.1"),
        ({"blas": {"version": "0.3.21"}}, "fail", "BLAS version was 0.3.13"),
        ({"blas": {"vendor": "unknown"}}, "undecided", "BLAS was openblas"),
        ({"openmp": OpenMP(("/lib/libomp.so.5",), 4)}, "fail", "runtime was libgomp"),
        (SWITCHED_OFF, "fail", "switches MKLDNN off"),
        ({"openmp": OpenMP(("/other/libgomp.so.1.0.0",), 32)}, "pass", "thread count was 4"),
        ({"blas": {"kernel": "SkylakeX"}}, "pass", "kernel was Haswell"),
        ({"host": replace(HOST, cpu_model="Other")}, "pass", "CPU was Simulated CPU"),
        ({"library": "/opt/libmxnet.so"}, "pass", "/opt/libmxnet.so"),
    ],
)
def test_drift(now, status, says):
    drift = rule(checked(seen(**now), baseline=seen()), "baseline")
    assert (drift.status, says in drift.explained()) == (status, True)


def test_the_gpu_driver_is_no_part_of_the_build():
    def loading(*names):
        return cuda_build(cuda_libraries=tuple(f"/lib/{name}" for name in names))

    then = loading("libcudnn.so.8.5.0", "libcuda.so.535.1")
    for names, status in (
        (("libcudnn.so.8.5.0", "libcuda.so.580.1"), "pass"),
        (("libcudnn.so.8.9.0", "libcuda.so.535.1"), "fail"),
    ):
        assert rule(checked(loading(*names), baseline=then), "baseline").status == status


def test_the_placeholders_of_a_redacted_baseline_are_no_drift():
    then = replace(inspected(seen(library="<home>/libmxnet.so")), redacted=("home paths",))
    drift = rule(gated(inspected(seen()), then), "baseline")
    assert (drift.status, drift.details) == ("pass", ())


def test_a_baseline_that_states_nothing_passes_nothing():
    assert blocking(checked(seen(), baseline=Snapshot(spec="python"))) == {"baseline": "undecided"}


@pytest.mark.parametrize("variable", ["MXNET_LIBRARY_PATH", "LD_LIBRARY_PATH"])
def test_a_library_that_a_variable_chose_passes_with_a_note(variable):
    result = checked(seen(shadow=Shadow(variable, *TWO_LIBRARIES)))
    assert result.gate.passed
    assert variable in rule(result, "install").details[0]


def test_a_baseline_of_a_build_that_did_not_run_vouches_for_no_library():
    then = seen(failure=Failure("error", "no"))
    assert rule(checked(seen(), then), "baseline").status == "undecided"


def test_a_reference_with_no_mxnet_decides_nothing():
    absent = Snapshot(spec="python", failure=Failure("absent", "no module named mxnet"))
    result = gated(replace(inspected(seen()), reference=absent))
    assert blocking(result) == {"features": "undecided"}


def test_a_namesake_fails_the_import_too():
    target = seen(shadow=Shadow("script", "/app/mxnet.py", "/venv/mxnet"))
    assert blocking(checked(target)) == {"imports": "fail", "install": "fail"}
    assert rule(checked(target), "install").fix
    assert checked(target, ignore=("library-shadowed",)).gate.passed


def test_only_a_gate_that_passed_is_true():
    assert checked(seen()).gate
    assert not checked(seen(features={"mkldnn": "off"})).gate


def test_a_build_file_that_the_library_contradicts_passes_with_a_note():
    target = seen(
        build_file="/mxnet/CMakeCache.txt", contradicted_options=("CMAKE_BUILD_TYPE=Debug",)
    )
    optimised = rule(checked(target), "optimised")
    assert optimised.status == "pass"
    assert any("sets CMAKE_BUILD_TYPE=Debug" in detail for detail in optimised.details)
