"""Fusion, fixes for several GPUs, and timing on a GPU, by MXNet's source and NVIDIA's rules."""

from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from buildcheck import causes
from buildcheck.causes.base import Case
from buildcheck.causes.build import gpu
from buildcheck.diagnosis import verdict
from buildcheck.diagnosis.conclusions import without_experiments
from buildcheck.diagnosis.examination import Reference
from buildcheck.facts import gpus
from buildcheck.facts.gpus import Device, Nvml
from buildcheck.gate import gpu as gpu_gate
from buildcheck.model.facts import Failure
from buildcheck.model.gpu import Gpu, GpuCode
from buildcheck.model.remedies import written
from buildcheck.render import answer
from buildcheck.timing import rounds
from buildcheck.timing.bench import paired
from tests.logic.causes.test_gpu import A100, CU117, H100, T4, machine, source, suspects
from tests.logic.simulation import build, measure

CU110, CU102 = "mxnet-cu110==1.9.1", "mxnet-cu102==1.6.0.post0"
K40, A10, L4 = Gpu("K40", "3.5"), Gpu("A10", "8.6"), Gpu("L4", "8.9")


@pytest.mark.parametrize(
    ("target", "kind"),
    [
        (build(CU110, gpus=machine(A10)), "blocker"),
        (build(CU110, gpus=machine(A100)), None),
        (build(CU102, gpus=machine(A100)), "blocker"),
        (build("mxnet-cu100==1.5.0", gpus=machine(A100)), None),
        (build("mxnet-cu110==2.0.0a0", gpus=machine(A10)), None),
        # From 11.2 to 11.8 the library has one name, so the one that loads counts.
        (build(CU117, gpus=machine(L4)), "note"),
        (build(CU117, gpus=machine(L4), nvrtc_version="11.7"), "blocker"),
        (build(CU117, gpus=machine(L4), nvrtc_version="11.8"), None),
        (build(CU117, gpus=machine(A100, cuda="11.4")), "note"),
        (build(CU117, gpus=machine(A100, cuda="11.4"), nvrtc_version="11.7"), "blocker"),
        (build(CU117, gpus=machine(A100, cuda="11.4"), nvrtc_version="11.4"), None),
        (build(CU117, gpus=machine(A100, cuda="11.0")), "blocker"),
        (build(CU110, gpus=machine(A10), variables={"MXNET_USE_FUSION": "0"}), None),
        (build(CU110, gpus=machine(A10), flags={"CUDA_RTC": False}), None),
        (build(CU110, gpus=machine(A10), build_options={"ENABLE_CUDA_RTC": "OFF"}), None),
        (build(CU117, gpus=machine(H100)), None),  # nothing runs there, fused or not
    ],
)
def test_fusion_can_fail_where_the_machine_code_fits(target, kind):
    found = suspects(target).get("nvrtc-failed")
    assert (found and found.untimed) == kind
    assert not found or found.fix[0].text == "export MXNET_USE_FUSION=0"


def test_the_gate_does_not_pass_a_build_whose_fusion_may_fail():
    result = without_experiments(Case(build(CU117, gpu_arch="8.9"), None), Reference())
    assert [point.status for point in gpu_gate.judge(result)] == ["undecided"]


def arch_fix(target):
    found = suspects(target)
    return " ".join(written((found.get("gpu-arch-unsupported") or found["gpu-arch-jit"]).fix))


def test_a_fix_covers_every_visible_gpu():
    fix = arch_fix(build(CU117, gpus=machine(K40, A10)))
    assert '-DMXNET_CUDA_ARCH="3.5;8.6"' in fix and "sm_35" in fix and "sm_86" in fix
    assert "pip install" not in fix and "keep to the A10" in fix


def test_no_rebuild_is_advised_for_gpus_that_no_cuda_serves_together():
    fix = arch_fix(build(CU117, gpus=machine(Gpu("K520", "3.0"), A10)))
    assert "no CUDA compiles for both 3.0 and 8.6" in fix and "CUDA_ARCH" not in fix


@pytest.mark.parametrize(("chosen", "usable"), [(0, True), (1, False), (None, False)])
def test_the_gpu_that_device_names_is_judged_alone(chosen, usable):
    listed = (Device("K40", "3.5", None), Device("A10", "8.6", None))
    seen = gpus.describe(Nvml(cuda=11070, devices=listed, cuda_devices=listed[::-1]), {})
    assert gpu.usable(Case(build(CU117, gpus=replace(seen, chosen=chosen)), None)) == usable


def test_cmake_is_never_given_a_capability_of_two_digits():
    fix = arch_fix(source(build_system="cmake", gpu_arch="12.0"))
    assert "-DMXNET_CUDA_ARCH=9.0+PTX" in fix and "12.0" not in fix and "untested" in fix


def test_before_1_6_cmake_takes_cuda_arch_list():
    old = source("1.5.1", "10.1", build_system="cmake", gpu_code=GpuCode(("6.1",)), gpu_arch="7.5")
    assert "-DCUDA_ARCH_LIST=7.5" in arch_fix(old) and "CMake 3.9" in arch_fix(old)


@pytest.mark.parametrize("version", ["1.5.1", "1.7.0"])
def test_before_1_8_a_gpu_that_needs_cuda_11_needs_an_upgrade(version):
    old = source(version, "10.1", build_system="cmake", gpu_code=GpuCode(("7.5",)), gpu_arch="8.6")
    fix = arch_fix(old)
    assert fix.startswith("move to MXNet 1.9.1") and "-DMXNET_CUDA_ARCH=8.6" in fix


@pytest.mark.parametrize(
    ("given", "path"),
    [(None, "/usr/local/cuda"), ("NONE", "/usr/local/cuda"), ("/opt/cu", "/opt/cu")],
)
def test_make_is_told_where_cuda_is(given, path):
    options = {"USE_CUDA_PATH": given} if given else {}
    target = build(origin="source", build_system="make", build_options=options, gpus=machine(T4))
    assert f"USE_CUDA_PATH={path} " in suspects(target)["cuda-missing"].fix[0].text


def test_a_jetson_is_found_without_nvml_and_gets_no_x86_wheel():
    found = Nvml(installed=False, cuda=10020, cuda_devices=(Device("Xavier", "7.2", None),))
    board = {"gpus": gpus.describe(found, {}), "architecture": "aarch64"}
    assert gpu.usable(Case(source("1.6.0", "10.2", gpu_code=GpuCode(("7.2",)), **board), None))
    assert "pip install" not in " ".join(written(suspects(build(**board))["cuda-missing"].fix))


@pytest.mark.parametrize(("mode", "kind"), [(0, None), (3, "note"), (2, "blocker")])
def test_two_builds_are_not_timed_on_a_gpu_that_takes_one_process(mode, kind):
    here = gpus.describe(Nvml(cuda=12000, devices=(Device("A100", "8.0", None, mode=mode),)), {})
    found = suspects(target := build(CU117, gpus=here)).get("gpu-compute-mode")
    assert (found and found.untimed, gpu.usable(Case(target, None))) == (kind, kind is None)


@pytest.mark.parametrize(("system", "kind"), [("make", "slowdown"), ("cmake", "note")])
def test_makes_debug_build_slows_gpu_kernels_too(system, kind):
    target = build(CU117, {"debug": "on"}, origin="source", build_system=system)
    case = Case(target, build(CU117), on_gpu=True)
    [found] = [s for s in causes.detect(case) if s.code == "debug-build"]
    assert (found.untimed, "-G -O0" in found.details[-1]) == (kind, system == "make")


ERROR = Failure(
    "error", "mxnet.base.MXNetError: Check failed: e == cudaSuccess: CUDA: unknown error"
)


def runner(monkeypatch, on_gpu, target):
    monkeypatch.setattr(rounds, "Worker", lambda launch: None)
    launch, place = SimpleNamespace(on_gpu=on_gpu), SimpleNamespace(scratch="")
    return rounds._Runner(SimpleNamespace(launch=launch, machine=place, snapshot=target))


@pytest.mark.parametrize(
    ("on_gpu", "kernel", "expected"),
    [
        (True, "mlp", paired.Failed),
        (True, "resize", paired.Skipped),
        (False, "mlp", paired.Skipped),
    ],
)
def test_an_error_of_mxnets_on_a_gpu_is_a_failure(monkeypatch, on_gpu, kernel, expected):
    assert type(runner(monkeypatch, on_gpu, build(CU117)).problem(kernel, ERROR)) is expected


def test_the_lstm_of_a_build_without_cudnn_is_only_skipped(monkeypatch):
    assert type(runner(monkeypatch, True, source(cudnn="off")).obstacle("lstm")) is paired.Skipped


@pytest.mark.parametrize(
    ("side", "problem", "failing", "expected", "words"),
    [
        (0, paired.Failed(ERROR), ("mlp", "pooling"), "broken", "Broken"),
        (0, paired.Skipped("no"), ("mlp", "pooling"), "not-measured", "Not measured"),
        (1, paired.Failed(ERROR), ("mlp", "pooling"), "not-measured", "Not measured"),
        (1, paired.Failed(ERROR), ("mlp",), "inconclusive", "the reference fails"),
        (0, None, (), "on-par", "no difference in MLP."),
    ],
)
def test_cpu_kernels_never_make_a_gpu_on_a_par(side, problem, failing, expected, words):
    def timer(index):
        def times(kernel):
            if index == side and kernel in failing:
                raise problem
            return [0.001] * 99

        return times

    plan = paired.Plan({"mlp": "network", "pooling": "layer", "record-iter": "image"})
    results = measure([timer(0), timer(1)], plan)
    builds = source(gpus=machine(A100)), build(CU117)
    result = without_experiments(Case(*builds, results, on_gpu=True), Reference())
    assert verdict.decide(results, result.findings, on_gpu=True) == result.verdict == expected
    assert words in answer.headline(replace(result, device="gpu"))
