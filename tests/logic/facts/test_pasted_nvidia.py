"""nvidia-smi, nvcc and their like in a paste, and what the GPU's causes make of them."""

import random

import pytest

from buildcheck.causes.base import Case
from buildcheck.causes.build import gpu
from buildcheck.errors import PasteError
from buildcheck.facts import gpu_models, pasted
from buildcheck.model.remedies import written

NAMES = {
    "Tesla K80": "3.7", "Tesla K40m": "3.5", "GRID K520": "3.0", "Tesla M60": "5.2",
    "GeForce GTX 960M": "5.0", "GeForce GTX 960": "5.2", "GeForce GTX 108...": "6.1",
    "Tesla P100-PCIE...": "6.0", "Quadro P1000": "6.1", "TITAN Xp": "6.1", "TITAN V": "7.0",
    "Tesla V100-SXM2...": "7.0", "Tesla T4": "7.5", "Quadro RTX 5000": "7.5",
    "Quadro RTX 4000": "7.5", "GeForce RTX 208...": "7.5", "A100-SXM4-40GB": "8.0",
    "NVIDIA A10G": "8.6", "NVIDIA RTX A4000": "8.6", "GeForce RTX 3090": "8.6", "NVIDIA L4": "8.9",
    "NVIDIA H100 PCIe": "9.0", "NVIDIA GeForce ...": None, "GeForce GTX TIT...": None,
    "GeForce GT 730": None, "NVIDIA A10...": None,
}  # fmt: skip


def smi(names, driver="470.82.01", cuda="11.4", width=79):
    def row(text):
        return f"| {text}".ljust(width - 1) + "|"

    rule = f"+{'-' * (width - 2)}+"
    newest = f"    CUDA Version: {cuda}" if cuda else ""
    lines = [rule, row(f"NVIDIA-SMI {driver}    Driver Version: {driver}{newest}"), rule]
    lines += [row("GPU  Name        Persistence-M| Bus-Id        Disp.A | Volatile Uncorr. ECC")]
    for number, name in enumerate(names):
        lines += [row(f"  {number}  {name:20}Off  | 00000000:0{number}:00.0 Off |    N/A")]
        lines += [row("23%   31C    P8     9W / 250W |      2MiB / 11178MiB |      0%"), rule]
    return "\n".join([*lines, row("   0      1234      C   python          1021MiB"), rule, ""])


def read(text):
    return pasted.read(None, None, text.encode())


def found(text):
    return {suspect.code: suspect for suspect in gpu.detect(Case(read(text), None))}


def nvcc(version):
    return f"$ nvcc -V\nCuda compilation tools, release {version}, V{version}.89\n"


@pytest.mark.parametrize(("name", "capability"), NAMES.items())
def test_a_name_gives_its_capability_or_none(name, capability):
    assert gpu_models.capability(name) == capability


@pytest.mark.parametrize("seed", range(40))
def test_any_table_is_read_back(seed):
    rng = random.Random(seed)
    names = rng.choices(list(NAMES), k=rng.randint(1, 8))
    driver, cuda = rng.choice([("390.48", "9.1"), ("418.87.01", "10.1"), ("535.104.05", "12.2")])
    table = smi(names, driver, rng.choice([cuda, None]), rng.choice([79, 80, 89, 91]))
    toolkit = rng.choice(["9.0", "10.2", "11.8"])
    parts = [
        table * rng.randint(1, 2),
        nvcc(toolkit),
        "It is slow On one GPU and Off the charts.\n",
    ]
    rng.shuffle(parts)
    margin, end = rng.choice(["", "    ", "> "]), rng.choice(["\n", "\r\n"])
    build = read("".join(margin + line + end for line in "".join(parts).splitlines()))
    assert [(g.name, g.capability) for g in build.gpus.devices] == [(n, NAMES[n]) for n in names]
    assert (build.gpus.driver, build.gpus.cuda_version) == (driver, cuda)
    assert build.pasted.cuda_toolkits == (toolkit,)


@pytest.mark.parametrize(
    "listing",
    [
        "GPU 0: NVIDIA GeForce RTX 3090 (UUID: GPU-5e71a1-canary)",
        "Driver Version   : 470.82.01\n    Product Name   : NVIDIA GeForce RTX 3090",
        'Device 0: "GeForce RTX 3090"',
        "- GPU: RTX3090",
        smi(["GeForce RTX 3090"]),
    ],
)
def test_a_gpu_is_judged_against_the_code_of_the_wheel_that_is_named(listing):
    text = f"mxnet-cu102==1.9.1\n{listing}\n"
    suspect = found(text)["gpu-arch-unsupported"]
    assert suspect.subjects == ("8.6",) and "pip install mxnet-cu11" in suspect.fix[0].text
    assert "canary" not in str(read(text))


@pytest.mark.parametrize(
    ("text", "codes"),
    [
        ("mxnet-cu112==1.9.1\n" + smi(["Tesla T4"]), set()),
        ("mxnet-cu101==1.9.1\n" + smi(["Tesla T4"]), set()),  # the header shows no toolkit
        ("mxnet-cu110==1.9.1\n" + smi(["GeForce RTX 3090"]), {"nvrtc-failed"}),
        ("mxnet-cu100==1.5.0\n" + smi(["A100-SXM4-40GB"]), {"gpu-arch-jit"}),
        ("mxnet-cu102==1.9.1\n" + smi(["Tesla T4"], "390.48", None), {"driver-too-old"}),
        ("mxnet-cu102==1.9.1\n" + smi(["Tesla T4"], "390.48", None) + smi(["Tesla T4"]), set()),
        (
            "mxnet-cu112==1.9.1\nexport CUDA_VISIBLE_DEVICES=-1\n" + smi(["Tesla T4"]),
            {"gpu-hidden"},
        ),
        ("mxnet-cu112==1.9.1\nexport CUDA_VISIBLE_DEVICES=3\n" + smi(["Tesla T4"]), set()),
        (
            "mxnet-cu112==1.9.1\nFailed to initialize NVML: Driver/library version mismatch\n",
            {"gpu-unavailable"},
        ),
        (smi(["Tesla T4"]), {"gpu-arch-unknown"}),
    ],
)
def test_a_pasted_machine_is_judged_as_a_live_one(text, codes):
    assert set(found(text)) == codes


@pytest.mark.parametrize(
    ("wheel", "rest", "mismatch"),
    [
        ("cu101", nvcc("10.2"), True),
        ("cu101", nvcc("10.1"), False),
        ("cu112", nvcc("11.6"), False),
        ("cu112", nvcc("11.1"), True),
        ("cu117", nvcc("12.2"), True),
        ("cu101", "FROM nvidia/cuda:11.2.2-cudnn8-runtime-ubuntu20.04\n", True),
        ("cu101", "export PATH=/usr/local/cuda-9.0/bin:$PATH\n", True),
        ("cu101", nvcc("11.2") + "cudatoolkit   10.1.243   h6bb024c_0\n", False),
        ("cu101", "Should I try /usr/local/cuda-9.0 instead?\n", False),
        ("cu101", nvcc("11.2") + "[✔ CUDA, ✔ CUDNN, ✔ NCCL, ✖ TENSORRT]\n", False),  # it loads
    ],
)
def test_a_wheel_needs_its_own_toolkit(wheel, rest, mismatch):
    assert ("cuda-version-mismatch" in found(f"mxnet-{wheel}==1.9.1\n{rest}")) == mismatch


def test_the_wheel_that_is_advised_is_for_the_toolkit_that_is_there():
    fix = written(found("mxnet-cu101==1.9.1\n" + nvcc("10.2"))["cuda-version-mismatch"].fix)
    # Each CUDA has a cuDNN of its own, and the text shows none.
    assert fix[0] == "with cuDNN 8: pip uninstall -y mxnet-cu101 && pip install mxnet-cu102==1.9.1"


def test_a_source_build_takes_the_toolkits_version():
    assert read("make -j8 USE_CUDA=1\n" + nvcc("10.1")).features["cuda"].version == "10.1"


def test_a_path_alone_is_no_report():
    with pytest.raises(PasteError, match="nothing recognisable"):
        read("My toolkit is in /usr/local/cuda-10.1 and training is slow.\n")
