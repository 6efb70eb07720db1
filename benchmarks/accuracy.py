"""Plants faults in real MXNet, and shows what buildcheck names."""

import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks import planting
from benchmarks.running import diagnose, heading, row
from buildcheck.model.results import Finding

# One kernel set for every fault, so that the choice gives nothing away.
KERNELS = "resnet-inference,mlp,record-iter,jpeg-decode,gemm-large,conv-3x3,pooling,elementwise"
CURRENT, NATIVE = "pip:mxnet==1.9.1", "pip:mxnet-native==1.8.0.post0"
DECOYS = [f"APP_SETTING_{number}=1" for number in range(9)] + ["MXNET_HOME=/nowhere", "TZ=UTC"]


@dataclass(frozen=True)
class Fault:
    title: str
    arguments: Sequence[str]
    causes: Sequence[str]  # code, or code:subject
    inherited: Mapping[str, str] = field(default_factory=dict)
    follows: Sequence[str] = ()  # true consequences of the planted fault
    counted: bool = True  # False where only some CPUs suffer from it


def env(*settings: str) -> list[str]:
    return [word for setting in settings for word in ("--env", setting)]


def faults(folder: Path) -> Iterator[Fault]:
    blas = planting.reference_blas() or sys.exit("install Debian's libblas3 and patchelf first")
    relinked = planting.source_tree("mxnet==1.9.1", folder / "relinked")
    planting.swap_blas(relinked / "lib/libmxnet.so", blas)
    two_threads = {"OMP_NUM_THREADS": "2"}
    mkldnn_off = "env-slowdown:MXNET_MKLDNN_ENABLED"
    no_simd = "env-slowdown:JSIMD_FORCENONE"
    yield Fault("built without MKLDNN", [NATIVE], ["mkldnn-missing"])
    yield Fault("MKLDNN switched off", [CURRENT, *env("MXNET_MKLDNN_ENABLED=0")], [mkldnn_off])
    yield Fault("reference BLAS preloaded", [CURRENT, *env(f"LD_PRELOAD={blas}")], ["blas-slow"])
    yield Fault(
        "reference BLAS linked in", [str(relinked), "--python", sys.executable], ["blas-slow"]
    )
    yield Fault(
        "OpenBLAS kernel for an old CPU",
        [CURRENT, *env("OPENBLAS_CORETYPE=Nehalem")],
        ["blas-wrong-kernel"],
        {"BUILDCHECK_KEEP_ENV": "OPENBLAS_L2_SIZE"},
    )
    yield Fault(
        "BLAS held to one thread",
        [CURRENT, *env("OPENBLAS_NUM_THREADS=1")],
        ["blas-threads"],
        {"LD_PRELOAD": planting.system_openblas() or sys.exit("install libopenblas0-pthread")},
    )
    yield Fault(
        "MKLDNN held to SSE4.1",
        [CURRENT, *env("DNNL_MAX_CPU_ISA=SSE41")],
        ["env-slowdown:DNNL_MAX_CPU_ISA"],
        follows=["mkldnn-slow-path"],
    )
    yield Fault(
        "MKLDNN's slow max pooling",
        ["pip:mxnet-mkl==1.6.0", "--against", "pip:mxnet==1.6.0"],
        ["mkldnn-slow-path:pooling"],
    )
    yield Fault("16 threads", [CURRENT, *env("OMP_NUM_THREADS=16")], ["threads-oversubscribed"])
    yield Fault(
        "one thread against two",
        [CURRENT, *env("OMP_NUM_THREADS=1")],
        ["threads-underused"],
        two_threads,
    )
    yield Fault(
        "two OpenMP runtimes, pinned",
        ["pip:mxnet-mkl==1.5.0", *env("LD_PRELOAD=libgomp.so.1", "OMP_PLACES=cores")],
        ["openmp-duplicate"],
        two_threads,
    )
    yield Fault(
        "JPEG codec without SIMD",
        ["pip:mxnet==1.2.0", "--against", "pip:mxnet==1.2.1.post1"],
        ["jpeg-slow"],
        {
            "OPENBLAS_NUM_THREADS": "1",
            "BUILDCHECK_KEEP_ENV": "OPENBLAS_CORETYPE,OPENBLAS_L2_SIZE,OPENBLAS_NUM_THREADS",
        },
    )
    yield Fault("one variable among 12", [CURRENT, *env("JSIMD_FORCENONE=1", *DECOYS)], [no_simd])
    yield Fault(
        "a variable that both sides inherit",
        [CURRENT],
        ["env-slowdown:MXNET_MKLDNN_DEBUG"],
        {"MXNET_MKLDNN_DEBUG": "1"},
    )
    yield Fault(
        "no MKLDNN, and the reference BLAS",
        [NATIVE, *env(f"LD_PRELOAD={blas}")],
        ["mkldnn-missing", "blas-slow"],
    )
    yield Fault(
        "two variables among 13",
        [CURRENT, *env("MXNET_MKLDNN_ENABLED=0", "JSIMD_FORCENONE=1", *DECOYS)],
        [mkldnn_off, no_simd],
    )


def workload_faults() -> Iterator[Fault]:
    def script(*arguments: str) -> list[str]:
        return ["--workload", str(Path(__file__).with_name("planted_script.py")), "--", *arguments]

    conv_net = ["--workload", str(Path(__file__).parent.parent / "examples/mnist_cnn.py")]
    yield Fault("workload: a conv net without MKLDNN", [NATIVE, *conv_net], ["mkldnn-missing"])
    yield Fault("workload: matrix products without MKLDNN", [NATIVE, *script("products")], [])
    yield Fault(
        "workload: an operator that a later version sped up",
        ["pip:mxnet==1.5.0", "--against", NATIVE, *script("transposes")],
        ["operator-slower:transpose"],
    )
    for title, name, code in (
        ("a slow loader", "loader", "input-bound"),
        ("slow loader processes", "forked_loader", "input-bound"),
        ("float64 arrays", "doubles", "float64"),
        ("thousands of tiny operators", "tiny_operators", "dispatch-bound"),
        ("a network that is not hybridized", "unhybridized", "dispatch-bound"),
        ("channels last", "channels_last", "layout"),
        ("denormal weights", "denormals", "denormals"),
    ):
        counted = code != "denormals"
        yield Fault(f"workload: {title}", [CURRENT, *script(name)], [code], counted=counted)
        yield Fault(f"workload: healthy twin of {title}", [CURRENT, *script(name, "--healthy")], [])


def _is(finding: Finding, cause: str) -> bool:
    code, _, subject = cause.partition(":")
    if code == "env-slowdown":  # naming an innocent variable beside it is wrong too
        return finding.code == code and finding.subjects == (subject,)
    return finding.code == code and (not subject or subject in finding.subjects)


def _shown(finding: Finding) -> str:
    subject = f" {', '.join(finding.subjects)}" if finding.code == "env-slowdown" else ""
    share = f", {finding.share:.0%}" if finding.share else ""
    return f"`{finding.code}`{subject} ({finding.grade}{share})"


def run(folder: Path, only: str = "") -> None:
    heading("Planted", "Slowdowns named", "First", "Seconds")
    total = first = proven = false = healthy = alarms = 0
    for fault in (*faults(folder), *workload_faults()):
        if not re.search(only, fault.title):
            continue
        name = re.sub(r"\W+", "-", fault.title)
        chosen = [] if "--workload" in fault.arguments else ["--kernels", KERNELS]
        result, seconds = diagnose(name, [*fault.arguments, *chosen], fault.inherited)
        named = [finding for finding in result.findings if finding.kind in ("blocker", "slowdown")]
        top = named[: len(fault.causes)]
        on_top = all(any(_is(finding, cause) for finding in top) for cause in fault.causes)
        proofs = [finding for finding in named if finding.grade == "proven"]
        true = [*fault.causes, *fault.follows]
        if not fault.causes:
            on_top = not named
            healthy, alarms = healthy + 1, alarms + bool(named)
        elif fault.counted:
            total, first = total + 1, first + on_top
            proven += all(any(_is(finding, cause) for finding in proofs) for cause in fault.causes)
        false += sum(not any(_is(finding, cause) for cause in true) for finding in proofs)
        row(
            fault.title,
            "; ".join(map(_shown, named)) or "none",
            "yes" if on_top else "NO" if fault.counted else "no; not counted",
            f"{seconds:.0f}",
        )
    print(f"\nRanked first in {first} of {total}; proven in {proven}; falsely proven: {false}.")
    if healthy:
        print(f"A slowdown was named for {alarms} of {healthy} healthy workloads.")
