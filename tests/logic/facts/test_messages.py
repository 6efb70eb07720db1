"""MXNet's run-time messages get the same finding from a paste and from a live run."""

import contextlib

import pytest
from hypothesis import given, seed
from hypothesis import strategies as st

from buildcheck.causes.base import Case
from buildcheck.causes.install import remedies
from buildcheck.causes.install.unbuilt import LACKS
from buildcheck.diagnosis.experiments import grading
from buildcheck.errors import PasteError
from buildcheck.facts import messages, pasted
from buildcheck.facts.failures import failure_of
from buildcheck.facts.messages import PROBLEMS, WORDS
from buildcheck.model.causes import every_cause
from buildcheck.model.facts import FEATURE_TITLES, Feature, Snapshot
from buildcheck.model.kernels import WORKLOAD
from buildcheck.model.results import KernelResult, Samples
from tests.logic.facts.test_pasted_forms import mail

RAISED = "mxnet.base.MXNetError: [10:00:00] src/a.cc:1: "
CHECK = "Check failed: e == cudaSuccess || e == cudaErrorCudartUnloading"
ERRORS = [
    (f"{RAISED}Operator _ones is not implemented for GPU.", "cuda-missing"),
    (f"{RAISED}Compile with USE_CUDA=1 to enable GPU usage", "cuda-missing"),
    (f"{RAISED}compile with USE_DIST_KVSTORE=1 to use dist_sync", "kvstore-missing"),
    (f"{RAISED}Build with USE_OPENCV=1 for image io.", "opencv-missing"),
    (f"{RAISED}MXNet build without lapack. Function spotrf is not available.", "feature-missing"),
    (f"{RAISED}{CHECK}: CUDA: out of memory", "gpu-out-of-memory"),
    (f"MXNetError: CUDA: {CHECK}: out of memory", "gpu-out-of-memory"),
    (f"MXNetError: CUDA: {CHECK}: initialization error", "gpu-unavailable"),
    (f"{RAISED}{CHECK}: CUDA: invalid device ordinal", "gpu-unavailable"),
    (f"{RAISED}{CHECK}: CUDA: CUDA driver version is insufficient for", "driver-too-old"),
    (f"{RAISED}CUDA Driver: the provided PTX was compiled with an unsupported", "nvrtc-failed"),
    (f"{RAISED}Check failed: (8 vs. 0) cuDNN: CUDNN_STATUS_EXECUTION_FAILED", "workload-failed"),
    (f"{RAISED}Failed to open shared memory. shm_open failed with error No space left on device",
     "shared-memory-small"),
    ("OMP: Error #15: Initializing libiomp5.so, but found libomp.so", "openmp-duplicate"),
    ("Intel MKL FATAL ERROR: Cannot load libmkl_avx2.so or libmkl_def.so.", "library-missing"),
    ("BLAS : Program is Terminated. Because you tried to allocate too many memory regions.",
     "blas-threads"),
]  # fmt: skip
FALLBACK = (
    "Storage type fallback detected:\noperator = {}\ninput storage types = [{}, ]\n"
    "output storage types = [default, ]\n"
)
LIVE = Snapshot(spec="venv", features=dict.fromkeys(FEATURE_TITLES, Feature("unknown", "")))


def read(text):
    return pasted.read(None, None, f"With MXNet 1.6.0:\n[✔ SSE]\n\n{text}\n".encode())


def codes(case, kind="blocker"):
    return [found.code for found in grading.findings_of(case) if found.kind == kind]


@pytest.mark.parametrize("form", [str, mail(40)])
@pytest.mark.parametrize(("error", "code"), ERRORS)
def test_a_pasted_error_gets_one_finding(error, code, form):
    assert codes(Case(read(form(error)), None)) == [code]


@pytest.mark.parametrize("kernel", [WORKLOAD, "mlp"])
@pytest.mark.parametrize(("error", "code"), ERRORS)
def test_a_live_failure_gets_the_same_finding(error, code, kernel):
    failed = Samples(failure=failure_of({"exit": 1, "log": error}))
    result = KernelResult(name=kernel, family="network", status="failed", target_samples=failed)
    assert codes(Case(LIVE, None, {kernel: result})) == [code]


@pytest.mark.parametrize(
    "text",
    [
        "With torch I get\nRuntimeError: CUDA error: invalid device ordinal",
        "Under tensorflow it says\nCUDA driver version is insufficient for CUDA runtime version",
        'If you see "Compile with USE_CUDA=1 to enable GPU usage", take another wheel.',
        'LOG(FATAL) << "Build with USE_OPENCV=1 for image io.";',
        f"{RAISED}Operator _contrib_dgl_subgraph is not implemented for GPU.",
        f"a.cc:99: Ignore CUDA Error b.h:35: {CHECK}: CUDA: initialization error",
        "Bus error (core dumped)",
        FALLBACK.format("Convolution", "default"),
    ],
)
def test_what_only_resembles_a_message_is_passed_over(text):
    assert read(text).pasted.messages == ()


def test_a_warning_names_each_operator_in_a_paste_and_in_a_live_log():
    log = FALLBACK.format("dot", "csr") + FALLBACK.format("relu", "row_sparse")
    for case in (Case(read(log), None), Case(LIVE, None, messages=messages.warnings(log))):
        [found] = [f for f in grading.findings_of(case) if f.code == "storage-fallback"]
        assert (found.kind, found.subjects) == ("slowdown", ("dot", "relu"))


def test_autotuning_is_a_slowdown_only_when_it_repeats():
    line = "Running performance tests to find the best convolution algorithm\n"
    assert "cudnn-autotune" in codes(Case(read(line), None), "note")
    assert codes(Case(read(line * 2), None), "slowdown") == ["cudnn-autotune"]


def test_a_cudnn_mismatch_gives_the_version_that_loads():
    build = read("cuDNN lib mismatch: linked-against version 8101 != compiled-against version 8004")
    assert build.features["cudnn"].version == "8.1.1"


def test_a_cpu_wheel_over_a_cuda_wheel_is_mended_by_keeping_the_cuda_wheel():
    build = read(f"{ERRORS[0][0]}\n\n$ pip freeze\nmxnet==1.6.0\nmxnet-cu101==1.6.0")
    [found] = [f for f in grading.findings_of(Case(build, None)) if f.code == "cuda-missing"]
    assert "uninstall" in found.fix[0]
    assert found.fix[0].endswith("install mxnet-cu101==1.6.0")


def test_every_problem_is_judged_and_every_code_is_explained():
    names, judged = {problem.name for problem in PROBLEMS}, {*remedies.by_problem(), *LACKS}
    assert judged <= names
    assert names - judged == {"no-gpu-code", "cuda-advisory", "cudnn-advisory", "mkldnn-off"}
    assert {each.code for each in (*remedies.by_problem().values(), *LACKS.values())} <= {
        *every_cause()
    }


def test_every_message_names_its_source():
    sources = [source for problem in PROBLEMS for source in (problem.own | problem.shared).values()]
    assert len(sources) == len(WORDS) and all(sources)


@seed(14)
@given(st.lists(st.sampled_from([*WORDS, "\n", " 7605", RAISED]) | st.text(max_size=5), max_size=8))
def test_any_mixture_is_judged_and_quotes_only_what_it_holds(pieces):
    text = "".join(pieces)
    with contextlib.suppress(PasteError):
        build = read(text)
        list(grading.findings_of(Case(build, None)))
        for message in build.pasted.messages:
            assert any(message.words.split()[-1] in piece for piece in pieces)
