"""Which environment variables bear on speed, and whose values may be recorded."""

import re
from collections.abc import Mapping

from buildcheck.probes.core import environment, host

SPEED_PREFIXES = (
    "OMP_", "GOMP_", "KMP_", "MKL_", "MKLDNN_", "DNNL_", "ONEDNN_", "OPENBLAS_", "GOTO_", "BLIS_",
    "MXNET_", "NNVM_", "MALLOC_", "JSIMD_", "OPENCV_",
)  # fmt: skip
SPEED_NAMES = frozenset(
    """
    LD_PRELOAD LD_AUDIT LD_BIND_NOT LD_PROFILE GLIBC_TUNABLES PYTHONMALLOC PYTHONTRACEMALLOC
    PYTHONDEVMODE CUDA_LAUNCH_BLOCKING TF_NUM_INTRAOP_THREADS TF_NUM_INTEROP_THREADS
    TF_ENABLE_ONEDNN_OPTS
    """.split()
)
SEARCH_PATHS = frozenset({"LD_LIBRARY_PATH", "PYTHONPATH", "MXNET_LIBRARY_PATH"})
CLUSTER_PREFIXES: tuple[str, ...] = environment.CLUSTER_PREFIXES
CPUS: str = host.CPUS  # stands for an affinity, so that it is changed and tested as a variable is
# An import that fails is tried again without these.
PYTHON_SWITCHES = (
    "PYTHONOPTIMIZE", "PYTHONWARNINGS", "PYTHONDEVMODE", "PYTHONMALLOC", "PYTHONNOUSERSITE",
    "PYTHONIOENCODING", "PYTHONUTF8",
)  # fmt: skip
# A wrapper's shell, pyenv's shim and Python itself set these in passing.
BOOKKEEPING = re.compile(r"_|SHLVL|PWD|OLDPWD|LC_CTYPE|PYENV_\w+")

# Whole names, never prefixes: MXNET_API_TOKEN is somebody's secret.
ALLOW_LIST = (
    SPEED_NAMES
    | SEARCH_PATHS
    | frozenset(
        """
        OMP_NUM_THREADS OMP_THREAD_LIMIT OMP_DYNAMIC OMP_PLACES OMP_PROC_BIND OMP_WAIT_POLICY
        OMP_SCHEDULE OMP_NESTED GOMP_CPU_AFFINITY GOMP_SPINCOUNT KMP_AFFINITY KMP_BLOCKTIME
        KMP_HW_SUBSET MKL_NUM_THREADS MKL_DYNAMIC MKL_CBWR MKL_ENABLE_INSTRUCTIONS MKL_VERBOSE
        MKL_DEBUG_CPU_TYPE MKL_THREADING_LAYER MKLDNN_VERBOSE DNNL_VERBOSE ONEDNN_VERBOSE
        DNNL_MAX_CPU_ISA ONEDNN_MAX_CPU_ISA DNNL_PRIMITIVE_CACHE_CAPACITY OPENBLAS_NUM_THREADS
        OPENBLAS_CORETYPE OPENBLAS_L2_SIZE OPENBLAS_VERBOSE GOTO_NUM_THREADS BLIS_NUM_THREADS
        MXNET_MKLDNN_ENABLED MXNET_ONEDNN_ENABLED MXNET_MKLDNN_CACHE_NUM MXNET_MKLDNN_DEBUG
        MXNET_ENGINE_TYPE MXNET_OMP_MAX_THREADS MXNET_CPU_WORKER_NTHREADS MXNET_SUBGRAPH_BACKEND
        MXNET_EXEC_BULK_EXEC_INFERENCE MXNET_EXEC_BULK_EXEC_TRAIN MXNET_BACKWARD_DO_MIRROR
        MXNET_USE_OPERATOR_TUNING MXNET_SAFE_ACCUMULATION MXNET_ENFORCE_DETERMINISM
        MXNET_PROFILER_AUTOSTART MXNET_PROFILER_MODE MXNET_STORAGE_FALLBACK_LOG_VERBOSE
        MXNET_USE_MKLDNN_RNN MXNET_USE_ONEDNN_RNN
        MXNET_ENABLE_CYTHON MXNET_CUDNN_AUTOTUNE_DEFAULT MALLOC_ARENA_MAX MALLOC_PERTURB_
        MALLOC_CHECK_ MALLOC_MMAP_THRESHOLD_ MALLOC_TRIM_THRESHOLD_ JSIMD_FORCENONE
        JSIMD_FORCESSE2 OPENCV_CPU_DISABLE CUDA_VISIBLE_DEVICES DMLC_ROLE DMLC_NUM_WORKER
        DMLC_NUM_SERVER CC CXX CUDA_DEVICE_ORDER CUDA_CACHE_DISABLE CUDA_CACHE_MAXSIZE
        CUDA_FORCE_PTX_JIT CUDA_LAUNCH_BLOCKING BUILDCHECK_CUDNN_OFF BUILDCHECK_REPLAY_INPUT
        BUILDCHECK_FLOAT32 BUILDCHECK_HYBRIDIZE BUILDCHECK_ONE_GRAPH BUILDCHECK_NO_TRANSPOSES
        BUILDCHECK_FLUSH_DENORMALS BUILDCHECK_ON_CPU BUILDCHECK_BATCH_TIMES BUILDCHECK_ONLY_OPERATOR
        PYTHONOPTIMIZE MXNET_USE_FUSION BUILDCHECK_CPUS KERAS_BACKEND
        """.split()
    )
)


# What is copied to another machine lies here, and is gone when the run ends.
STAGED = re.compile(r"[^\s:='\"]*/buildcheck-\w+/staged-\d+/")


def with_changes(environ: Mapping[str, str], changes: Mapping[str, str | None]) -> dict[str, str]:
    """None unsets a variable."""
    return {name: value for name, value in {**environ, **changes}.items() if value is not None}


def changes_between(before: Mapping[str, str], after: Mapping[str, str]) -> dict[str, str | None]:
    """Less what a shell or Python sets in passing."""
    changes = environment.differences(before, after)
    return {name: changes[name] for name in sorted(changes) if not BOOKKEEPING.fullmatch(name)}


def is_staged(value: str | None) -> bool:
    return bool(STAGED.search(value or ""))


def affects_speed(name: str) -> bool:
    return name not in SEARCH_PATHS and (name in SPEED_NAMES or name.startswith(SPEED_PREFIXES))


def described(changes: Mapping[str, str | None]) -> tuple[str, ...]:
    return tuple(
        f"{name} unset" if value is None else f"{name}={value}" if name in ALLOW_LIST else name
        for name, value in changes.items()
    )


def worth_recording(name: str) -> bool:
    return name in ALLOW_LIST or affects_speed(name) or name.startswith(CLUSTER_PREFIXES)


def recorded(environ: Mapping[str, str]) -> dict[str, str | None]:
    """The variables worth a record. Outside the allow-list, only the name is kept."""
    return {
        name: value if name in ALLOW_LIST else None
        for name, value in sorted(environ.items())
        if worth_recording(name)
    }
