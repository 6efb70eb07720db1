"""What `probes/entry/survey.py` is asked for, and the raw facts that it answers with."""

from typing import Any

from msgspec import Struct

from buildcheck.facts import catalogue, mkldnn_log
from buildcheck.facts.binary import NEEDLES, SYMBOLS, Binary
from buildcheck.facts.gpus import Nvml
from buildcheck.model import variables
from buildcheck.model.facts import Host, Interpreter, VariableSource
from buildcheck.model.linking import Linking

TALKATIVE = {**mkldnn_log.SWITCHES, "OPENBLAS_VERBOSE": "2"}
# The first shows that any operator runs. The others go through MKLDNN, the BLAS and MXNet's loops.
CHECKS = ("dispatch", "conv-1x1", "fully-connected", "softmax", "elementwise")

Reply = dict[str, Any]  # a worker's: a value, an error, an exit status or a timeout


class Python(Struct, frozen=True):
    version: str
    interpreter: Interpreter
    environ: dict[str, str]  # as MXNet gets it
    set_by: dict[str, VariableSource] = {}  # those that are not as the worker was given them
    limits: dict[str, int] = {}

    @property
    def set_inside(self) -> dict[str, str | None]:
        """The changes that a wrapper script or Python's start-up makes."""
        names = (name for name in self.set_by if not variables.BOOKKEEPING.fullmatch(name))
        return {name: self.environ.get(name) for name in names}


class Located(Struct, frozen=True):
    package: str | None = None
    namesake: str | None = None


class Loaded(Struct, frozen=True):
    version: str
    package: str
    library: str
    bridged: tuple[str, ...]


class LoadedBlas(Struct, frozen=True):
    signs: tuple[str, ...]
    config: str | None
    kernel: str | None
    parallel: int | None


class Process(Struct, frozen=True):
    """What the loader and the loaded libraries say."""

    flags: dict[str, bool]
    owners: dict[str, str]  # the library that defines each landmark symbol
    blas: dict[str, LoadedBlas]
    libraries: tuple[str, ...]
    openmp_runtimes: tuple[str, ...]
    openmp_threads: int | None
    binding: str | None
    cuda_versions: dict[str, int]
    environ: dict[str, str]


class Run(Struct, frozen=True):
    """One attempt to import MXNet, as far as it got; then the library alone, if that failed."""

    bridged: bool
    located: Located | None = None
    numpy_version: str | None = None
    loaded: Loaded | None = None
    stopped: Reply | None = None
    library_version: int | None = None
    import_log: str = ""
    process: Process | None = None
    unpacked_strings: dict[str, list[str]] | None = None
    checks: dict[str, Reply] = {}
    kernel_log: str = ""
    gemm_threads: tuple[int, ...] = ()  # the nanoseconds that each thread worked
    strays: dict[str, str] = {}  # by module name, the user's files that hide another module


class Cure(Struct, frozen=True):
    """How the import failed, and what the survey's run did without, so that it worked."""

    stopped: Reply
    strays: tuple[str, ...]
    variables: tuple[str, ...]


class File(Struct, frozen=True):
    path: str
    size: int
    modified: float
    via: str | None = None


class Lines(Struct, frozen=True):
    path: str
    lines: tuple[str, ...]


class Layout(Struct, frozen=True):
    package: str
    library: File | None
    candidates: tuple[File, ...]
    version_lines: tuple[str, ...]
    records: dict[str, tuple[str, ...]]
    commit_lines: tuple[str, ...]
    build_file: Lines | None
    conda_packages: tuple[str, ...] = ()


class Resolved(Struct, frozen=True):
    linking: Linking
    files: dict[str, str]  # for each name that was needed


class Illegal(Struct, frozen=True):
    offered: tuple[str, ...] | None
    library: str | None = None
    code: bytes | None = None


class Survey(Struct, frozen=True):
    host: Host
    python: Python | None
    nvml: Nvml | None
    run: Run
    unbridged: Reply | None = None
    illegal: Illegal | None = None
    layout: Layout | None = None
    resolved: Resolved | None = None
    binaries: tuple[Binary, ...] = ()
    sha256: str | None = None
    host_mark: str | None = None  # the same wherever one kernel, and so one set of CPUs, is shared
    cure: Cure | None = None
    protect_as: str | None = None  # names a stray file that the import runs

    def binary(self, path: str) -> Binary:
        """The library at that path, or an empty Binary if the file is not a whole library."""
        return next((found for found in self.binaries if found.path == path), Binary(path))


class Timing(Struct, frozen=True):
    """One node's kernel times, from `probes/entry/node_timing.py`."""

    seconds: dict[str, tuple[float, ...]] = {}  # per call, in each block
    started: float = 0
    ended: float = 0
    other_cores: float = 0  # kept busy by other work on the host
    stolen_cores: float = 0
    stopped: Reply | None = None


def questions() -> dict[str, Any]:
    """What is asked of every MXNet."""
    return {
        "needles": NEEDLES,
        "symbols": SYMBOLS,
        "checks": CHECKS,
        "talkative": TALKATIVE,
        "python_switches": variables.PYTHON_SWITCHES,
        "official_sizes": sorted({wheel.library_size for wheel in catalogue.every_wheel()}),
    }
