"""Which GPU code runs where, which GPUs CUDA sees, which wheel matches, and the cuDNN proof."""

import pytest
from msgspec.structs import replace

from buildcheck.causes.base import Case
from buildcheck.causes.build import gpu
from buildcheck.causes.build.gpu_libraries import CUDNN_OFF
from buildcheck.facts import catalogue, gpus
from buildcheck.facts.gpus import Device, Nvml
from buildcheck.model import compatibility
from buildcheck.model.facts import Feature
from buildcheck.model.gpu import Gpu, GpuCode, Gpus
from buildcheck.model.remedies import written
from tests.logic.simulation import SimulatedLab, build, diagnose, finding, slowdowns

CU117 = "mxnet-cu117==1.9.1"
H100, A100, T4 = Gpu("H100", "9.0"), Gpu("A100", "8.0"), Gpu("T4", "7.5")


def machine(*devices, cuda="13.0"):
    return Gpus(devices, "580.178.04", cuda)


def source(version="1.9.1", cuda="11.7", mkldnn="on", cudnn="on", **facts):
    unofficial = {"origin": "source", "official_wheel": None, "distribution": None}
    built = build(CU117, {"mkldnn": mkldnn, "cudnn": cudnn}, version=version, **unofficial | facts)
    return replace(built, features=built.features | {"cuda": Feature("on", "simulated", cuda)})


def suspects(target, reference=None):
    return {suspect.code: suspect for suspect in gpu.detect(Case(target, reference))}


@pytest.mark.parametrize(
    ("code", "capability", "expected"),
    [
        # These four are what an H100's driver did.
        (GpuCode(("9.0",)), "9.0", "native"),
        (GpuCode((), ("7.5",)), "9.0", "jit"),
        (GpuCode(("8.6",)), "9.0", "none"),
        (GpuCode((), ("10.0",)), "9.0", "none"),
        (GpuCode(("8.6",)), "8.9", "native"),
        (GpuCode(("8.6",)), "8.0", "none"),
        (GpuCode(("7.0",), ("7.0",)), "7.5", "native"),
        (GpuCode(("9.0",), ("9.0",)), "10.0", "jit"),
        (GpuCode(("9.0a",), ("9.0a",)), "9.0", "native"),
        (GpuCode(("9.0a",), ("9.0a",)), "10.0", "none"),
        (GpuCode(("10.0f",), ("10.0f",)), "10.3", "native"),
        (GpuCode(("10.0f",), ("10.0f",)), "12.0", "none"),
    ],
)
def test_which_code_runs_on_which_gpu(code, capability, expected):
    assert compatibility.support(code, capability) == expected


@pytest.mark.parametrize(
    ("driver", "toolkit", "compiles_ptx", "suffices"),
    [
        ("13.0", "10.2", True, True),
        ("10.1", "10.2", False, False),
        ("10.0", "9.2", False, True),
        ("10.2", "11.0", False, False),
        ("11.2", "11.7", False, True),
        ("11.2", "11.7", True, False),
    ],
)
def test_which_cuda_runs_on_which_driver(driver, toolkit, compiles_ptx, suffices):
    assert compatibility.driver_suffices(driver, toolkit, compiles_ptx) == suffices


@pytest.mark.parametrize(
    ("target", "expected", "usable"),
    [
        (build(CU117, gpus=machine(A100)), set(), True),
        (build(CU117, gpus=machine(H100)), {"gpu-arch-unsupported"}, False),
        (build(CU117, gpus=machine(A100, replace(H100, visible=False))), set(), True),
        (build(CU117, gpus=machine(replace(H100, visible=False))), {"gpu-hidden"}, False),
        (build(CU117, gpus=machine(A100, cuda="10.2")), {"driver-too-old"}, False),
        (build(CU117, gpus=machine(H100, cuda="10.2"), gpu_arch="8.6"), set(), False),
        (build(CU117, gpus=Gpus()), {"gpu-unavailable"}, False),
        (build(CU117, gpus=machine(A100), gpu_code=None), set(), True),
        (build("mxnet-cu100==1.5.0", gpus=machine(A100)), {"gpu-arch-jit"}, True),
        (build(gpus=machine(A100)), {"cuda-missing"}, False),
        (build(gpus=Gpus()), set(), False),
    ],
)
def test_a_build_is_judged_for_the_gpus_that_it_can_see(target, expected, usable):
    assert (set(suspects(target)), gpu.usable(Case(target, None))) == (expected, usable)


def test_forcing_ptx_on_a_build_without_any_is_mended_by_the_variable():
    target = build(CU117, gpus=machine(A100), variables={"CUDA_FORCE_PTX_JIT": "1"})
    assert written(suspects(target)["gpu-arch-unsupported"].fix) == ("unset CUDA_FORCE_PTX_JIT",)


@pytest.mark.parametrize(
    ("device", "driver"), [(A100, "13.0"), (T4, "13.0"), (T4, "10.2"), (T4, "10.1")]
)
def test_the_wheel_that_is_advised_runs_on_that_gpu_and_driver(device, driver):
    here = machine(device, cuda=driver)
    advised = suspects(build(gpus=here))["cuda-missing"].fix[0].actions[0].requirement
    assert advised.endswith("==1.9.1")
    assert suspects(build(advised, gpus=here)) == {}


def test_no_wheel_is_advised_for_a_gpu_that_none_has_code_for():
    fix = written(suspects(build(CU117, gpu_arch="9.0"))["gpu-arch-unsupported"].fix)
    assert "-DMXNET_CUDA_ARCH=9.0" in fix[0] and "use CUDA 11.8," in fix[0]
    assert "pip install" not in " ".join(fix)


TWINS = (Device("T4", "7.5", None), Device("T4", "7.5", None))
MIXED = (Device("T4", "7.5", None), Device("A100", "8.0", None, named_by=(0,)))


@pytest.mark.parametrize(
    ("devices", "value", "order", "visible"),
    [
        (TWINS, None, None, [True, True]),
        (TWINS, "", None, [False, False]),
        (TWINS, "-1", None, [False, False]),
        (TWINS, "2", None, [False, False]),
        (TWINS, "NoDevFiles", None, [False, False]),
        (TWINS, "1", None, [False, True]),
        (TWINS, "1, 0", None, [True, True]),
        (TWINS, "0,-1,1", None, [True, False]),
        (TWINS, "MIG-0a1b", None, [None, None]),
        (MIXED, "GPU-0a1b", None, [False, True]),
        (MIXED, "0", None, [None, None]),  # CUDA's first is the fastest, and NVML's may not be
        (MIXED, "0", "PCI_BUS_ID", [True, False]),
    ],
)
def test_cuda_visible_devices(devices, value, order, visible):
    stated = {"CUDA_VISIBLE_DEVICES": value, "CUDA_DEVICE_ORDER": order}
    environ = {name: text for name, text in stated.items() if text is not None}
    seen = gpus.describe(Nvml(devices=devices), environ)
    assert [device.visible for device in seen.devices] == visible


@pytest.mark.parametrize(
    ("target", "wheel", "exact"),
    [
        (source("1.9.1", "11.7"), CU117, True),
        (source("1.9.1", "10.1"), "mxnet-cu101==1.9.1", True),
        (source("1.9.1", "11.2", mkldnn="off"), "mxnet-cu112==1.9.1", True),
        (source("1.9.1", "11.8"), CU117, False),
        (source("1.9.1", None), CU117, False),
        (source("1.9.1", "12.2"), None, False),
        (source("1.5.0", "10.0", mkldnn="off"), "mxnet-cu100==1.5.0", True),
        (source("1.5.0", "10.0"), "mxnet-cu100mkl==1.5.0", True),
        (source("1.6.0", "10.1", mkldnn="off"), "mxnet-cu101==1.6.0.post0", True),
        (source("1.9.0", "10.2"), "mxnet-cu102==1.9.0", True),
        (source("1.8.0", "10.2"), "mxnet-cu102==1.8.0.post0", True),
        (source("1.8.0", "11.1"), "mxnet-cu111==1.9.1", False),
        (source("1.5.1", "10.2", mkldnn="off"), "mxnet-cu102==1.6.0.post0", False),
        (source("2.0.0beta1", "11.2"), "mxnet-cu112==2.0.0b1", True),
        (source("1.4.1", "10.0", mkldnn="unknown"), "mxnet-cu100==1.4.1", True),
        (source("1.9.1", "10.2", architecture="aarch64"), None, False),
    ],
)
def test_a_cuda_build_is_matched_by_release_cuda_and_its_own_mkldnn(target, wheel, exact):
    match = catalogue.match(target)
    assert (match.wheel, match.exact) == (wheel, exact)


def test_every_stored_cuda_wheel_matches_itself_and_holds_the_cuda_of_its_name():
    for wheel in catalogue.references():
        if wheel.name.startswith("mxnet-cu"):
            digits = wheel.build.features["cuda"].version.replace(".", "")
            assert wheel.name.removesuffix("mkl") == f"mxnet-cu{digits}"
            assert catalogue.match(wheel.build).wheel == wheel.requirement
            assert wheel.build.gpu_code.machine_code


def on_gpu(monkeypatch, cost, names=("resnet-inference", "mlp", "conv-3x3")):
    monkeypatch.setattr("buildcheck.targets.launch.Launch.on_gpu", True)
    here = machine(A100)
    builds = {"target": source(cudnn="off", gpus=here), "reference": build(CU117, gpus=here)}
    return diagnose(SimulatedLab(builds, cost), names=names)


def test_a_slow_kernel_on_the_cpu_takes_no_share_of_a_gap_on_the_gpu(monkeypatch):
    def cost(facts, environ, kernel):
        if kernel == "record-iter":
            return 4 if facts.spec == "target" else 1
        return 4 if facts.state("cudnn") == "off" or CUDNN_OFF.items() <= environ.items() else 1

    result = on_gpu(monkeypatch, cost, ("resnet-inference", "record-iter"))
    assert finding(result, "cudnn-missing").share == pytest.approx(1, abs=0.05)


def test_switching_cudnn_off_in_the_reference_proves_its_lack(monkeypatch):
    def cost(facts, environ, kernel):
        without = facts.state("cudnn") == "off" or CUDNN_OFF.items() <= environ.items()
        return 4 if without and kernel != "mlp" else 1

    result = on_gpu(monkeypatch, cost)
    assert slowdowns(result) == [("cudnn-missing", "proven")]
    assert finding(result, "cudnn-missing").share == pytest.approx(1, abs=0.05)


def test_cudnn_is_not_blamed_for_a_gap_that_switching_it_off_does_not_open(monkeypatch):
    result = on_gpu(monkeypatch, lambda facts, *_: 4 if facts.origin == "source" else 1)
    assert slowdowns(result) == [("unexplained", "measured")]


def test_cudnn_gets_no_experiment_on_the_cpu():
    found = suspects(source(cudnn="off"), build(CU117))["cudnn-missing"]
    assert (found.change, found.predicts, found.differs) == (None, (), False)


@pytest.mark.parametrize(("ours", "older"), [("7.6", True), ("8", False), ("8.9.7", False)])
def test_a_cudnn_is_older_only_as_far_as_both_versions_are_known(ours, older):
    target = source()
    target = replace(target, features=target.features | {"cudnn": Feature("on", "", ours)})
    assert ("cudnn-version" in suspects(target, build(CU117))) == older
