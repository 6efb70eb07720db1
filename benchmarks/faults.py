"""The faults that the accuracy benchmark plants, and the right answer to each."""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from benchmarks import planting, relinking
from benchmarks.relinking import LIBRARY, PREFIX
from buildcheck.model.hotspots import SYSTEM
from buildcheck.model.results import Finding

# One kernel set for every fault, so that the choice gives nothing away.
KERNELS = CONV, GEMM, POOLING, SOFTMAX, JPEG = (
    "conv-3x3", "gemm-large", "pooling", "softmax", "jpeg-decode",
)  # fmt: skip
CURRENT, NATIVE, NATIVE_MATCH = "mxnet==1.9.1", "mxnet-native==1.8.0.post0", "mxnet==1.8.0.post0"
DECOYS = {f"APP_SETTING_{n}": "1" for n in range(9)} | {"MXNET_HOME": "/nowhere", "TZ": "UTC"}

Cause = Callable[[Finding], bool]  # whether a finding names it


@dataclass(frozen=True)
class Fault:
    title: str
    causes: Sequence[Cause]  # these must be the first slowdowns, in any order
    shows_in: Sequence[str]  # the kernels that the stopwatch must find slower
    wheel: str = CURRENT
    edit: Callable[[Path], object] | None = None  # changes a source tree made of the wheel
    against: str | None = None
    variables: Mapping[str, str] = field(default_factory=dict)  # of the target alone
    inherited: Mapping[str, str] = field(default_factory=dict)  # by both sides, and harmless
    harmful_to_both: Mapping[str, str] = field(default_factory=dict)
    follows: Sequence[Cause] = ()  # true consequences, which may be proven too


def code(name: str, *subjects: str) -> Cause:
    return lambda finding: finding.code == name and set(subjects) <= set(finding.subjects)


def variable(name: str) -> Cause:
    """Naming an innocent variable beside it is wrong too."""
    return lambda finding: finding.code == "env-slowdown" and finding.subjects == (name,)


def _mentions(finding: Finding, function: str) -> bool:
    return any(function in subject for subject in finding.subjects)


def place(library: str, function: str) -> Cause:
    in_library = code("library-slower", library)
    return lambda finding: in_library(finding) and _mentions(finding, function)


def own_code(function: str) -> Cause:
    return lambda finding: finding.code == "code-slower" and _mentions(finding, function)


def nameless_place(finding: Finding) -> bool:
    """The time is in no exported function, so naming one would be a guess."""
    return code("library-slower", LIBRARY)(finding) and not _mentions(finding, PREFIX)


def system_or(function: str) -> Cause:
    """The function asks for the work, and the operating system does it: both hold the time."""
    asker, doer = place(LIBRARY, PREFIX + function), code("library-slower", SYSTEM)
    return lambda finding: asker(finding) or doer(finding)


def _known() -> Iterator[Fault]:
    """Causes that buildcheck has a name for, or that a variable switches."""
    blas = planting.reference_blas() or sys.exit("install Debian's libblas3 first")
    openblas = planting.system_openblas() or sys.exit("install Debian's libopenblas0-pthread first")
    two_threads = {"OMP_NUM_THREADS": "2"}
    narrow, unpooled = {"DNNL_MAX_CPU_ISA": "SSE41"}, {"MALLOC_MMAP_THRESHOLD_": "4096"}
    yield Fault("built without MKLDNN", [code("mkldnn-missing")], [CONV], NATIVE)
    yield Fault(
        "MKLDNN switched off",
        [variable("MXNET_MKLDNN_ENABLED")],
        [CONV],
        variables={"MXNET_MKLDNN_ENABLED": "0"},
    )
    yield Fault(
        "reference BLAS preloaded", [code("blas-slow")], [GEMM], variables={"LD_PRELOAD": blas}
    )
    yield Fault(
        "reference BLAS linked in",
        [code("blas-slow")],
        [GEMM],
        edit=lambda tree: planting.swap_blas(tree / "lib/libmxnet.so", blas),
    )
    yield Fault(
        "OpenBLAS kernel for an old CPU",
        [code("blas-wrong-kernel")],
        [GEMM],
        variables={"OPENBLAS_CORETYPE": "Nehalem"},
        inherited={"BUILDCHECK_KEEP_ENV": "OPENBLAS_L2_SIZE"},
    )
    yield Fault(
        "BLAS held to one thread",
        [code("blas-threads")],
        [GEMM],
        variables={"OPENBLAS_NUM_THREADS": "1"},
        inherited={"LD_PRELOAD": openblas},
    )
    yield Fault(
        "MKLDNN held to SSE4.1",
        [variable("DNNL_MAX_CPU_ISA")],
        [CONV],
        variables=narrow,
        follows=[code("mkldnn-slow-path")],
    )
    yield Fault(
        "MKLDNN's slow max pooling",
        [code("mkldnn-slow-path", "pooling")],
        [POOLING],
        "mxnet-mkl==1.6.0",
        against="mxnet==1.6.0",
    )
    yield Fault(
        "16 threads",
        [code("threads-oversubscribed")],
        [SOFTMAX],
        variables={"OMP_NUM_THREADS": "16"},
    )
    yield Fault(
        "one thread against two",
        [code("threads-underused")],
        [GEMM],
        variables={"OMP_NUM_THREADS": "1"},
        inherited=two_threads,
    )
    yield Fault(
        "two OpenMP runtimes, pinned",
        [code("openmp-duplicate")],
        [CONV],
        "mxnet-mkl==1.5.0",
        variables={"LD_PRELOAD": "libgomp.so.1", "OMP_PLACES": "cores"},
        inherited=two_threads,
    )
    yield Fault(
        "JPEG codec without SIMD",
        [code("jpeg-slow")],
        [JPEG],
        "mxnet==1.2.0",
        against="mxnet==1.2.1.post1",
        inherited={
            "OPENBLAS_NUM_THREADS": "1",
            "BUILDCHECK_KEEP_ENV": "OPENBLAS_CORETYPE,OPENBLAS_L2_SIZE,OPENBLAS_NUM_THREADS",
        },
    )
    yield Fault(
        "one variable among 12",
        [variable("MALLOC_MMAP_THRESHOLD_")],
        [SOFTMAX],
        variables=unpooled | DECOYS,
    )
    yield Fault(
        "a variable that both sides inherit",
        [variable("MXNET_MKLDNN_DEBUG")],
        [POOLING],
        harmful_to_both={"MXNET_MKLDNN_DEBUG": "1"},
    )
    yield Fault(
        "no MKLDNN, and the reference BLAS",
        [code("mkldnn-missing"), code("blas-slow")],
        [SOFTMAX, GEMM],
        NATIVE,
        variables={"LD_PRELOAD": blas},
    )
    yield Fault(
        "two variables among 13",
        [variable("DNNL_MAX_CPU_ISA"), variable("MALLOC_MMAP_THRESHOLD_")],
        [CONV, SOFTMAX],
        variables=narrow | unpooled | DECOYS,
        follows=[code("mkldnn-slow-path")],
    )


def _unknown() -> Iterator[Fault]:
    """Causes that no variable switches, and that buildcheck has no name for."""
    slow_expf = partial(relinking.relink, turns={"expf": 60})
    in_expf = place(LIBRARY, PREFIX + "expf")
    # With MKLDNN, softmax never calls expf.
    yield Fault("relinked: a slow expf", [in_expf], [SOFTMAX], NATIVE, slow_expf, against=NATIVE)
    for title, function, turns, kernel in (
        ("a slow memcpy", "memcpy", 1200, JPEG),
        ("a slow memset", "memset", 1200, JPEG),
        ("a slow lock, thinly over every operator", "pthread_mutex_lock", 15_000, SOFTMAX),
    ):
        edit = partial(relinking.relink, turns={function: turns})
        yield Fault(f"relinked: {title}", [place(LIBRARY, PREFIX + function)], [kernel], edit=edit)
    yield Fault(
        "relinked: needless system calls in malloc",
        [system_or("malloc")],
        [JPEG],
        edit=partial(relinking.relink, turns={"malloc": 6000}, waste=relinking.SYSTEM_CALL),
    )
    yield Fault(
        "relinked: needless page faults in posix_memalign",
        [system_or("posix_memalign")],
        [SOFTMAX],
        edit=partial(relinking.relink, turns={"posix_memalign": 200}, waste=relinking.PAGE_FAULT),
    )
    yield Fault(
        "relinked: a slow free in a stripped library",
        [nameless_place],
        [JPEG],
        edit=partial(relinking.relink, turns={"free": 400_000}, stripped=True),
    )
    yield Fault(
        "relinked: a slow expf, and no MKLDNN",
        [in_expf, code("mkldnn-missing")],
        [SOFTMAX, CONV],
        NATIVE,
        slow_expf,
    )
    yield Fault(
        "overwritten: a function of the bundled OpenBLAS",
        [place("libopenblas.so.0", "sgemm_beta")],
        [GEMM],
        edit=partial(relinking.slow_bundled_blas, turns=60),
        follows=[code("blas-slow")],
    )
    yield Fault(
        "overwritten: a function of libmxnet, thinly over every operator",
        [own_code("on_exit_api")],
        [SOFTMAX],
        edit=partial(relinking.slow_own_code, turns=150_000),
    )


def faults() -> list[Fault]:
    return [*_known(), *_unknown()]


def script_faults() -> Iterator[tuple[str, list[str], list[Cause]]]:
    """A title, the arguments of `diagnose`, and the causes: none for a healthy script."""

    def script(*arguments: str) -> list[str]:
        return ["--workload", str(Path(__file__).with_name("planted_script.py")), "--", *arguments]

    current, native = f"pip:{CURRENT}", f"pip:{NATIVE}"
    conv_net = ["--workload", str(Path(__file__).parent.parent / "examples/mnist_cnn.py")]
    yield "a conv net without MKLDNN", [native, *conv_net], [code("mkldnn-missing")]
    yield "matrix products without MKLDNN", [native, *script("products")], []
    yield (
        "an operator that a later version sped up",
        ["pip:mxnet==1.5.0", "--against", native, *script("transposes")],
        [code("operator-slower", "transpose")],
    )
    for title, name, cause in (
        ("a slow loader", "loader", "input-bound"),
        ("slow loader processes", "forked_loader", "input-bound"),
        ("float64 arrays", "doubles", "float64"),
        ("thousands of tiny operators", "tiny_operators", "dispatch-bound"),
        ("a network that is not hybridized", "unhybridized", "dispatch-bound"),
        ("channels last", "channels_last", "layout"),
        ("denormal weights", "denormals", "denormals"),
    ):
        yield title, [current, *script(name)], [code(cause)]
        yield f"healthy twin of {title}", [current, *script(name, "--healthy")], []
