"""What is known about one MXNet build and the machine that it runs on."""

from typing import Literal

from msgspec import Struct

from buildcheck.model.cpus import Cpus
from buildcheck.model.gpu import GpuCode, Gpus
from buildcheck.model.linking import Instructions, Linking, Shadow
from buildcheck.model.pasted import Paste
from buildcheck.model.process import HoldingProcess

State = Literal["on", "off", "unknown"]
Origin = Literal["wheel", "source", "unknown"]
BuildSystem = Literal["make", "cmake", "unknown"]
Framework = Literal["mxnet", "tensorflow", "pytorch"]
FlagEffect = Literal[
    "size", "light", "sanitizer", "coverage", "profiling", "checked-containers", "assertions",
    "no-inlining", "no-vectors",
]  # fmt: skip

FRAMEWORK_TITLES = {"mxnet": "MXNet", "tensorflow": "TensorFlow", "pytorch": "PyTorch"}
FEATURE_TITLES = {
    "mkldnn": "MKLDNN",
    "cuda": "CUDA",
    "cudnn": "cuDNN",
    "nccl": "NCCL",
    "s3": "S3",
    "opencv": "OpenCV",
    "libjpeg_turbo": "libjpeg-turbo",
    "jpeg_simd": "SIMD JPEG codec",
    "turbojpeg": "TurboJPEG reader",
    "openmp": "OpenMP",
    "lapack": "LAPACK",
    "dist_kvstore": "distributed kvstore",
    "int64": "64-bit indices",
    "debug": "unoptimised code",
    "sse3": "SSE3",
    "sse4_2": "SSE4.2",
    "avx": "AVX",
    "avx2": "AVX2",
    "f16c": "F16C",
    "cython": "Cython binding",
}


class Feature(Struct, frozen=True):
    state: State
    evidence: str
    version: str | None = None


class SlowFlag(Struct, frozen=True):
    """A compiler flag that costs speed. It has several names if the evidence fits each of them."""

    effect: FlagEffect
    names: tuple[str, ...]
    evidence: str
    option: str | None = None  # the build option that gives it


class Blas(Struct, frozen=True):
    """The library that serves libmxnet's matrix products, whatever it was compiled against."""

    vendor: str = "unknown"
    evidence: str = "nothing identifies it"
    linkage: Literal["static", "dynamic", "unknown"] = "unknown"
    library: str | None = None
    version: str | None = None
    kernel: str | None = None
    threading: Literal["openmp", "pthreads", "none", "unknown"] = "unknown"
    threads: int | None = None

    @property
    def title(self) -> str:
        names = {
            "openblas": "OpenBLAS",
            "reference": "netlib's unoptimised BLAS",
            "unknown": "unknown",
        }
        return " ".join(filter(None, [names.get(self.vendor, self.vendor.upper()), self.version]))


class OpenMP(Struct, frozen=True):
    runtimes: tuple[str, ...] = ()
    threads: int | None = None


class NumaNode(Struct, frozen=True):
    """The part of one NUMA node that the process may run on."""

    number: int
    cpus: tuple[int, ...]
    cores: int | None
    memory_bytes: int | None = None


class Host(Struct, frozen=True):
    system: str
    release: str
    machine: str
    cpu_model: str | None
    cpu_flags: tuple[str, ...]
    logical_cpus: int
    physical_cores: int | None
    allowed_cpus: int
    allowed_cores: int | None
    cpu_quota: float | None
    memory_bytes: int | None
    memory_available_bytes: int | None
    memory_limit_bytes: int | None
    load_average: float
    name: str | None = None
    user: str | None = None
    home: str | None = None
    distribution: str | None = None
    kernel_build: str | None = None
    libc: str | None = None
    cpu_details: dict[str, str] = {}  # lscpu's lines
    allowed_sockets: int | None = None
    numa_nodes: tuple[NumaNode, ...] = ()

    @property
    def cpus(self) -> Cpus:
        return Cpus(self.allowed_cpus, self.allowed_cores, self.cpu_quota)

    @property
    def usable_cpus(self) -> int:
        return self.cpus.usable_cpus

    @property
    def usable_cores(self) -> int:
        return self.cpus.usable_cores


class Interpreter(Struct, frozen=True):
    compiler: str
    build: str
    bits: int
    pip_version: str | None
    pip_folder: str | None


class VariableSource(Struct, frozen=True):
    """What sets or unsets a variable after the shell. "start-up" is Python code of unknown file."""

    by: Literal["wrapper", "pth", "sitecustomize", "usercustomize", "start-up", "launcher", "code"]
    path: str | None = None

    @property
    def title(self) -> str:
        if self.by == "launcher":
            return "the command or a script that it runs"
        if self.by == "code":
            return "the program's own code, or a library's"
        if self.by == "wrapper":
            return f"the wrapper script {self.path}"
        return self.path or "a .pth file, sitecustomize or usercustomize of this Python"


class Failure(Struct, frozen=True):
    """Why a process gave no answer."""

    kind: Literal["absent", "error", "crash", "hang", "no-operator", "wrong-load", "wrong-result"]
    message: str
    frames: tuple[str, ...] = ()  # of its traceback, innermost last; never the source text


class Snapshot(Struct, frozen=True, kw_only=True):
    spec: str
    version: str | None = None
    origin: Origin = "unknown"
    official_wheel: str | None = None
    distribution: str | None = None
    features: dict[str, Feature] = {}
    blas: Blas = Blas()
    openmp: OpenMP = OpenMP()
    mkldnn_active: bool | None = None
    mkldnn_isa: str | None = None
    opencv_options: dict[str, str] = {}
    flags: dict[str, bool] = {}
    compiler: str | None = None
    commit: str | None = None
    architecture: str | None = None
    build_system: BuildSystem = "unknown"
    build_file: str | None = None
    build_options: dict[str, str] = {}
    contradicted_options: tuple[str, ...] = ()
    library: str | None = None
    package: str | None = None
    python: str | None = None
    python_version: str | None = None
    numpy_version: str | None = None
    bridged: tuple[str, ...] = ()
    variables: dict[str, str | None] = {}
    changed_variables: tuple[str, ...] = ()  # by --env or --unset-env
    host: Host | None = None
    failure: Failure | None = None
    unbridged_failure: Failure | None = None
    interpreter: Interpreter | None = None
    library_size: int | None = None
    checked_kernels: dict[str, Failure | None] = {}  # run once and compared with NumPy
    linking: Linking = Linking()
    instructions: Instructions | None = None
    overlapping: tuple[str, ...] = ()  # the distributions that all claim mxnet/
    installed_as: str | None = None  # the one that does, whatever became of its files
    shadow: Shadow | None = None
    gpu_code: GpuCode | None = None
    cuda_libraries: tuple[str, ...] = ()  # as loaded
    gpus: Gpus | None = None
    gpu_arch: str | None = None  # asked about with --gpu-arch, in place of the GPUs that are there
    pasted: Paste | None = None
    slow_flags: tuple[SlowFlag, ...] | None = None  # None: unknown
    variable_sources: dict[str, VariableSource] = {}
    breaking_variables: tuple[str, ...] = ()  # without these, the failed import works
    stray_modules: tuple[str, ...] = ()  # files that the failed import finds in a module's place
    limits: dict[str, int] = {}  # as ulimit sets them, in bytes or as a count
    conda_packages: tuple[str, ...] = ()  # those that make up this MXNet, if conda installed it
    nvrtc_version: str | None = None  # as loaded
    framework: Framework | None = "mxnet"  # null for a command that loads no MXNet
    framework_facts: dict[str, str] = {}  # how another framework says that it was built
    process: HoldingProcess | None = None  # the other facts are those of its replica

    def state(self, feature: str) -> State:
        return self.features[feature].state if feature in self.features else "unknown"

    @property
    def cpus(self) -> Cpus | None:
        machine = self.host or self.pasted
        return machine.cpus if machine else None

    @property
    def installed(self) -> bool:
        """Whether its package lies where pip put it."""
        return "-packages/" in (self.package or "")

    @property
    def title(self) -> str:
        if self.pasted and self.pasted.only_tensorflow:
            return "TensorFlow's log"
        if self.framework is None:
            return "a program without MXNet"
        if self.framework != "mxnet":
            return " ".join(filter(None, [FRAMEWORK_TITLES[self.framework], self.version]))
        if self.official_wheel:
            return "the official wheel " + self.official_wheel.replace("==", " ")
        if self.origin == "wheel" and self.distribution:
            return "the wheel " + self.distribution.replace("==", " ")
        name = f"MXNet {self.version}" if self.version else "MXNet"
        return name + (", built from source" if self.origin == "source" else "")
