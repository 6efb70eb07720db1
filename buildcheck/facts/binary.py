"""What a library's own bytes say: marker strings, imported symbols, compiler and optimisation."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum
from functools import lru_cache
from os.path import basename

from buildcheck.facts import elf
from buildcheck.targets.machine import Machine


class Marker(Enum):
    """Text that only code compiled with (or without) a feature contains."""

    MXNET = "Check failed: "
    MKLDNN = "/mkldnn_base-inl.h"
    ONEDNN = "/dnnl_base-inl.h"
    NO_CUDA = "Compile with USE_CUDA=1 to enable GPU usage"
    CUDNN = "cudnn_convolution-inl.h"
    NCCL = "kvstore_nccl.h"
    NO_NCCL = "compile with USE_NCCL=1 to use"
    S3 = "s3_filesys.cc"
    NO_S3 = "DMLC_USE_S3=1"
    KVSTORE = "kvstore_dist.h"
    NO_KVSTORE = "compile with USE_DIST_KVSTORE=1 to use"
    NO_LAPACK = "MXNet build without lapack"
    OPENCV = "General configuration for OpenCV"
    NO_OPENCV = "Build with USE_OPENCV=1 for image io"
    JPEG_TURBO = "libjpeg-turbo version"
    JPEG_PLAIN = "Thomas G. Lane"
    JPEG_SIMD = "JSIMD_FORCENONE"
    # Some compilers fold most of TurboJPEG's messages into the code, so either may be absent.
    TURBOJPEG = "tjLoadImage():"
    TURBOJPEG_INIT = "tjInitDecompress():"
    OPENBLAS = "OPENBLAS_"
    OPENBLAS_VERSION = "OpenBLAS 0."
    ATLAS = "ATL_"
    BLIS = "BLIS_"
    MKL = "Math Kernel Library"


NEEDLES = [marker.value for marker in Marker]
SYMBOLS = ["cblas_sgemm", "GOMP_parallel", "__kmpc_fork_call", "tjDecompress", "cudnnCreate"]
# Unoptimised x86-64 code sets up a frame, then stores its first argument straight into it.
# A frame pointer alone (-fno-omit-frame-pointer) does not match.
UNOPTIMISED_OPENING = re.compile(
    rb"(?:\xf3\x0f\x1e\xfa)?\x55\x48\x89\xe5(?:\x41[\x54-\x57]|\x53)*"
    rb"(?:\x48\x83[\xec\xc4].|\x48\x81\xec....)?"
    rb"(?:\x48?\x89[\x7d\xbd]|[\xf2\xf3]\x0f\x11[\x45\x85])",
    re.DOTALL,
)
MIN_FUNCTIONS = 10


@dataclass(frozen=True)
class Binary:
    name: str = "libmxnet.so"
    library: elf.Library | None = None
    strings: Mapping[str, list[str]] = field(default_factory=dict)
    symbols: frozenset[str] = frozenset()
    compiler: str | None = None
    unoptimised_share: float | None = None

    def holds(self, marker: Marker) -> bool:
        return bool(self.strings.get(marker.value))

    def capture(self, marker: Marker, pattern: str) -> str | None:
        found = (re.search(pattern, text) for text in self.strings.get(marker.value, []))
        return next((match[1] for match in found if match), None)

    def needs(self, prefix: str) -> str | None:
        needed = self.library.needed if self.library else ()
        return next((name for name in needed if basename(name).startswith(prefix)), None)

    @property
    def legible(self) -> bool:
        """Whether a missing marker means anything: a packed or damaged library hides them all."""
        return self.holds(Marker.MXNET)


def _compiler(machine: Machine, library: elf.Library) -> str | None:
    offset, length = library.sections.get(".comment", (0, 0))
    [comment] = machine.read(library.path, [(offset, min(length, 4096))])
    entries = comment.decode(errors="replace").split("\0")
    # Start-up files and static dependencies leave their own compilers' names here.
    names = [
        f"{'clang' if found[1] else 'GCC'} {found[2]}"
        for entry in entries
        if (found := re.search(r"(?:(clang) version|GCC: \(.*?\)) (\d[\d.]*)", entry))
    ]
    return ", ".join(dict.fromkeys(names)) or None


def _unoptimised_share(machine: Machine, library: elf.Library) -> float | None:
    if library.architecture != "x86_64" or not library.sections:
        return None
    openings = elf.function_openings(machine, library, 40)
    if len(openings) < MIN_FUNCTIONS:
        return None
    return sum(bool(UNOPTIMISED_OPENING.match(code)) for code in openings) / len(openings)


@lru_cache(maxsize=32)
def read_binary(machine: Machine, path: str) -> Binary:
    library = elf.read_library(machine, path)
    if library is None:
        return Binary(basename(path))

    def scan(span: elf.Span, needles: list[str]) -> dict[str, list[str]]:
        return dict(machine.call("scan", path=path, start=span[0], length=span[1], needles=needles))

    symbols = scan(library.symbol_names, SYMBOLS)
    rodata = library.sections.get(".rodata")
    return Binary(
        name=basename(path),
        library=library,
        strings=scan(rodata or (0, library.size), NEEDLES),
        symbols=frozenset(name for name, found in symbols.items() if found),
        compiler=_compiler(machine, library),
        unoptimised_share=_unoptimised_share(machine, library),
    )
