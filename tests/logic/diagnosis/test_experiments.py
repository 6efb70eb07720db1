"""Experiments, grades and shares, on scripted times."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from buildcheck.causes.base import GEMM_BOUND
from buildcheck.causes.settings.environment import bisect
from buildcheck.diagnosis.experiments.experiment import PAIRS_FOR_GAP
from buildcheck.facts.mkldnn_log import Primitive
from buildcheck.model import kernels
from buildcheck.model.facts import Failure, OpenMP
from buildcheck.render.documents import to_json
from buildcheck.render.env_file import merged, proven
from buildcheck.timing.bench.paired import Failed
from tests.logic.simulation import HOST, SimulatedLab, build, diagnose, finding, slowdowns

NETWORKS = kernels.named("network")
NO_MKLDNN = {"mkldnn": "off"}
REFERENCE_BLAS = {"vendor": "reference", "library": "libblas.so.3", "threading": "none"}


def lab(cost, target=None, reference=None, traces=None):
    return SimulatedLab(
        {"target": target or build(), "reference": reference or build()}, cost, traces
    )


def mkldnn_cost(facts, environ, kernel):
    return 3 if kernel in NETWORKS and not facts.mkldnn_active else 1


def test_a_healthy_pair_gets_no_slowdown_and_no_advice():
    result = diagnose(lab(lambda *_: 1))
    assert result.verdict == "on-par"
    assert {f.kind for f in result.findings} == {"note"}
    assert [f.code for f in result.ruled_out] == ["threads-underused", "threads-too-many"]


def test_taking_the_feature_from_the_reference_proves_its_lack():
    result = diagnose(lab(mkldnn_cost, build(features=NO_MKLDNN)))
    assert (result.verdict, slowdowns(result)) == ("slower", [("mkldnn-missing", "proven")])
    found = result.findings[0]
    assert found.share == pytest.approx(1, abs=0.03)
    assert found.settings == {}
    assert found.experiment.command.startswith(
        "buildcheck diagnose reference --against reference --env MXNET_MKLDNN_ENABLED=0"
    )
    assert "record-iter" not in [result.name for result in found.experiment.kernels]
    assert "ImageRecordIter" not in found.details[0]


def test_no_gain_is_said_of_a_slow_kernel_that_the_experiment_timed():
    def cost(facts, environ, kernel):
        if kernel == "mlp":
            return 2 if facts.spec == "target" else 1
        return 1 if facts.mkldnn_active else 3

    result = diagnose(lab(cost, build(features=NO_MKLDNN)), names=["resnet-inference", "mlp"])
    outlook = "A rebuild would speed up ResNet inference. It shows no gain for MLP."
    assert outlook in finding(result, "mkldnn-missing").details


def test_a_suspect_that_its_experiment_refutes_is_ruled_out():
    def cost(facts, environ, kernel):
        return 2 if facts.spec == "target" and kernel in NETWORKS else 1

    result = diagnose(lab(cost, build(features=NO_MKLDNN)))
    assert slowdowns(result) == [("unexplained", "measured")]
    assert finding(result, "mkldnn-missing").kind == "note"
    assert "mkldnn-missing" in [f.code for f in result.ruled_out]


def test_two_causes_and_a_remainder_share_the_gap():
    def cost(facts, environ, kernel):
        blas = 6 if facts.blas.vendor == "reference" and kernel in GEMM_BOUND else 1
        mystery = 1.5 if facts.spec == "target" and kernel in NETWORKS else 1
        return blas * mystery * mkldnn_cost(facts, environ, kernel)

    result = diagnose(lab(cost, build(features=NO_MKLDNN, blas=REFERENCE_BLAS)))
    shares = {f.code: f.share for f in result.findings if f.kind == "slowdown"}
    assert list(shares) == ["blas-slow", "mkldnn-missing", "unexplained"]
    expected = [math.log(factor) / math.log(27) for factor in (6, 3, 1.5)]
    assert list(shares.values()) == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize(("kernel", "kind"), [("softmax", "note"), ("gemm-large", "slowdown")])
def test_a_lack_is_called_harmless_only_if_what_it_would_slow_was_timed(kernel, kind):
    result = diagnose(lab(mkldnn_cost, build(features=NO_MKLDNN)), names=[kernel])
    found = finding(result, "mkldnn-missing")
    assert (result.verdict, found.kind, found.grade, found.share) == (
        "on-par",
        kind,
        "observed",
        None,
    )


def test_more_threads_are_not_ruled_out_while_other_work_holds_the_cores():
    simulated = lab(lambda *_: 1)
    simulated.busy = True
    result = diagnose(simulated)
    assert [f.code for f in result.ruled_out] == ["threads-too-many"]
    assert result.not_measured == ("the effect of running 8 threads (inconclusive)",)


def test_a_change_that_does_not_take_effect_proves_nothing():
    class Stubborn(SimulatedLab):
        def observe(self, launch):
            return super().observe(launch.changed({"MXNET_MKLDNN_ENABLED": None}))

    builds = {"target": build(features=NO_MKLDNN), "reference": build()}
    found = diagnose(Stubborn(builds, mkldnn_cost)).findings[0]
    assert (found.code, found.grade) == ("mkldnn-missing", "measured")
    assert found.experiment.outcome == "not-applied"


@pytest.mark.parametrize(("blas_too", "grade"), [(False, "measured"), (True, "observed")])
def test_a_debug_build_is_measured_only_while_the_blas_is_normal(blas_too, grade):
    def cost(facts, environ, kernel):
        return 8 if facts.state("debug") == "on" and (blas_too or kernel != "gemm-large") else 1

    result = diagnose(lab(cost, build(features={"debug": "on"})))
    assert slowdowns(result)[0] == ("debug-build", grade)
    assert (("unexplained", "measured") in slowdowns(result)) == blas_too


def test_one_slow_kernel_is_not_pinned_on_wide_indices():
    def cost(facts, environ, kernel):
        return 2 if facts.spec == "target" and kernel == "softmax" else 1

    result = diagnose(lab(cost, build(features={"int64": "on"})))
    assert (result.verdict, slowdowns(result)) == ("mixed", [("unexplained", "measured")])
    assert "64-bit indices (on against off)" in finding(result, "unexplained").details[1]


def test_missing_openmp_is_proven_by_one_thread_on_the_reference():
    target = build(features={"openmp": "off"}, openmp=OpenMP((), 1), blas={"threads": 1})
    result = diagnose(lab(lambda facts, *_: 4 / min(facts.openmp.threads, 4), target))
    assert slowdowns(result) == [("openmp-missing", "proven")]


def test_a_quota_below_the_thread_count_is_oversubscription_on_both_sides():
    limited = build(host=replace(HOST, cpu_quota=2.0))
    result = diagnose(lab(lambda facts, *_: facts.openmp.threads, limited, limited))
    assert (result.verdict, slowdowns(result)) == ("on-par", [("threads-oversubscribed", "proven")])
    assert result.findings[0].settings == {"OMP_NUM_THREADS": "2"}


def test_the_sweep_finds_the_best_count_and_writes_it():
    few = build(openmp=OpenMP(("libgomp.so.1",), 2), blas={"threads": 2})
    times = {1: 4, 2: 2, 4: 1, 8: 1.6}
    result = diagnose(lab(lambda facts, *_: times[facts.openmp.threads], few, few))
    assert (result.findings[0].kind, result.findings[0].gain) == ("tuning", pytest.approx(2, 0.05))
    assert merged(b"", proven(result)).decode().splitlines()[2:] == ["OMP_NUM_THREADS=4"]


def old_kernel_cost(facts, environ, kernel):
    return 2.5 if facts.blas.kernel == "Barcelona" and kernel in GEMM_BOUND else 1


@pytest.mark.parametrize(
    ("flags", "advice"),
    [(("avx", "avx2", "fma", "avx512f"), "Haswell"), (("avx",), "Sandybridge"), (("sse3",), None)],
)
def test_only_a_blas_kernel_that_the_cpu_can_run_is_advised(flags, advice):
    old = build(blas={"kernel": "Barcelona"}, host=replace(HOST, cpu_flags=flags))
    result = diagnose(lab(old_kernel_cost, old, old))
    tuning = [(f.code, f.grade, f.settings) for f in result.findings if f.kind == "tuning"]
    advised = ("blas-wrong-kernel", "proven", {"OPENBLAS_CORETYPE": advice})
    assert tuning == ([advised] if advice else [])


def test_a_setting_that_changes_a_result_is_never_advised():
    def cost(facts, environ, kernel):
        if "OPENBLAS_CORETYPE" in environ and kernel == "mlp":
            raise Failed(Failure("wrong-result", "off by 40%"))
        return old_kernel_cost(facts, environ, kernel)

    old = build(blas={"kernel": "Barcelona"})
    result = diagnose(lab(cost, old, old))
    found = finding(result, "blas-wrong-kernel")
    assert (found.kind, found.fix, found.experiment.outcome) == ("note", (), "harmful")
    assert "CORETYPE" not in merged(b"", proven(result)).decode()


def test_a_kept_variable_is_never_changed():
    old = build(blas={"kernel": "Barcelona"})
    simulated = lab(old_kernel_cost, old, old)
    inherited = {"OPENBLAS_CORETYPE": "Barcelona", "OMP_NUM_THREADS": "2", "MXNET_X": "1"}
    diagnose(simulated, inherited=inherited, keep=inherited)
    assert all(environ == inherited for environ in simulated.environments)


def test_bisection_finds_unknown_variables_and_keeps_their_values_secret():
    def cost(facts, environ, kernel):
        images = 2 if "APP_3" in environ and kernel in kernels.named("image") else 1
        return images * (3 if "APP_11" in environ and kernel in NETWORKS else 1)

    result = diagnose(lab(cost), env={f"APP_{number}": "canary" for number in range(16)})
    assert slowdowns(result) == [("env-slowdown", "proven")] * 2
    assert [f.subjects for f in result.findings[:2]] == [("APP_11",), ("APP_3",)]
    assert '--env APP_3="$APP_3"' in result.findings[1].experiment.command
    assert "first set APP_0, APP_1, " in result.findings[0].details[0]
    assert "canary" not in to_json(result) + merged(b"", proven(result)).decode()


def test_a_variable_that_only_the_reference_has_can_be_the_cause():
    result = diagnose(
        lab(lambda facts, environ, kernel: 1 if "KMP_BLOCKTIME" in environ else 2),
        against_env={"KMP_BLOCKTIME": "0", "OTHER": "1"},
    )
    assert result.findings[0].fix == ("export KMP_BLOCKTIME=0",)


@given(
    st.integers(1, 40).flatmap(
        lambda n: st.tuples(st.just(n), st.sets(st.integers(0, n - 1), min_size=1, max_size=3))
    )
)
def test_bisection_finds_variables_that_matter_only_together(drawn):
    count, guilty = drawn
    assert set(bisect(list(range(count)), lambda names: guilty <= set(names))) == guilty


def test_an_inherited_variable_is_found_even_beside_one_that_masks_it():
    def cost(facts, environ, kernel):
        return (2 if "MALLOC_PERTURB_" in environ else 1) * (1 if "KMP_BLOCKTIME" in environ else 2)

    result = diagnose(lab(cost), inherited={"MALLOC_PERTURB_": "1", "KMP_BLOCKTIME": "0"})
    assert (result.verdict, slowdowns(result)) == ("on-par", [("env-slowdown", "proven")])
    assert result.findings[0].settings == {"MALLOC_PERTURB_": None}


def test_a_variable_whose_removal_crashes_is_called_needed():
    def cost(facts, environ, kernel):
        if "OPENBLAS_L2_SIZE" not in environ:
            raise Failed(Failure("crash", "killed by SIGSEGV"))
        return 1

    result = diagnose(lab(cost), inherited={"OPENBLAS_L2_SIZE": "512"})
    assert (result.verdict, finding(result, "env-needed").subjects) == (
        "on-par",
        ("OPENBLAS_L2_SIZE",),
    )


def test_a_lead_from_extra_blas_threads_is_explained():
    def cost(facts, environ, kernel):
        return 8 / facts.blas.threads if kernel in GEMM_BOUND else 1

    result = diagnose(lab(cost, build(blas={"threads": 8, "threading": "pthreads"})))
    lead = finding(result, "blas-threads")
    assert (result.verdict, lead.kind, lead.grade) == ("faster", "note", "proven")
    assert (lead.experiment.side, lead.fix) == ("target", ())
    assert "target-faster" not in [f.code for f in result.findings]


def test_an_experiment_that_a_burst_of_noise_left_unsettled_is_run_again():
    burst = [30, 1 / 30] * (PAIRS_FOR_GAP // 2)

    def cost(facts, environ, kernel):
        noisy = burst and environ.get("OPENBLAS_NUM_THREADS") == "8"  # as the experiment sets it
        return (burst.pop() if noisy else 1) * 8 / facts.blas.threads

    pool = build(blas={"threads": 8, "threading": "pthreads"})
    simulated = lab(cost, pool, pool)
    result = diagnose(simulated, env={"OPENBLAS_NUM_THREADS": "4"}, names=["gemm-large"])
    assert slowdowns(result) == [("blas-threads", "proven")]
    assert finding(result, "blas-threads").fix == ("export OPENBLAS_NUM_THREADS=8",)
    assert not burst


def test_a_slow_path_names_operator_implementation_and_instruction_set():
    def cost(facts, environ, kernel):
        return (
            9
            if kernel == "pooling" and facts.mkldnn_active
            else mkldnn_cost(facts, environ, kernel)
        )

    traces = {"target": {"pooling": Primitive("pooling", "simple_nchw:any")}}
    simulated = lab(cost, build(mkldnn_isa="Intel AVX2"), build(features=NO_MKLDNN), traces)
    result = diagnose(simulated)
    found = result.findings[0]
    assert (found.code, found.grade, found.settings) == ("mkldnn-slow-path", "proven", {})
    assert found.subjects == ("pooling", "simple_nchw:any")
    assert "pooling runs simple_nchw:any, chosen for Intel AVX2" in found.details[0]
    assert (result.verdict, finding(result, "target-faster").grade) == ("faster", "proven")


def test_a_trial_that_noise_spoils_does_not_blame_a_second_variable():
    misses = iter([True, True])

    def helps(names):
        return "GUILTY" in names and not next(misses, False)

    assert bisect(["GUILTY", "INNOCENT"], helps) == ["GUILTY"]
