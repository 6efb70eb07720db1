"""What a library's own bytes say: marker strings, imported symbols, compiler and optimisation."""

import re
from enum import Enum
from os.path import basename

from msgspec import Struct


class Marker(Enum):
    """Text that only code compiled with (or without) a feature contains."""

    MXNET = "Check failed: "
    MKLDNN = "/mkldnn_base-inl.h"
    ONEDNN = "/dnnl_base-inl.h"
    NO_CUDA = "Compile with USE_CUDA=1 to enable GPU usage"
    CUDNN = "cudnn_convolution-inl.h"
    STATIC_CUDNN = "MachineLearning/cudnn_v"
    STATIC_NCCL = "NCCL version "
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
    GCOV = "GCOV_PREFIX"
    LLVM_PROFILE = "LLVM_PROFILE_FILE"
    ASSERTION = "%s:%d: %s: Assertion '%s' failed."  # libstdc++'s, before GCC 12


NEEDLES = [marker.value for marker in Marker]
SYMBOLS = ["cblas_sgemm", "GOMP_parallel", "__kmpc_fork_call", "tjDecompress", "cudnnCreate"]
# Unoptimised x86-64 code sets up a frame, then stores its first argument straight into it.
# A frame pointer alone (-fno-omit-frame-pointer) does not match.
UNOPTIMISED_OPENING = re.compile(
    rb"(?:\xf3\x0f\x1e\xfa)?\x55\x48\x89\xe5(?:\x41[\x54-\x57]|\x53)*"
    rb"(?:\x48\x83[\xec\xc4].|\x48\x81\xec....)?"
    rb"(?:\xff\x15....)?"  # -pg calls mcount here
    rb"(?:\x48?\x89[\x7d\xbd]|[\xf2\xf3]\x0f\x11[\x45\x85])",
    re.DOTALL,
)
UNOPTIMISED_ABOVE, OPTIMISED_BELOW = 0.4, 0.1
MIN_FUNCTIONS = 10


class GpuImage(Struct, frozen=True):
    ptx: bool
    arch: int  # as in 86
    flags: int
    opening: bytes = b""


class Binary(Struct, frozen=True):
    """As `probes/native/binaries.py` describes a file. With only a path, it is no whole library."""

    path: str
    size: int = 0
    architecture: str | None = None
    needed: tuple[str, ...] = ()
    strings: dict[str, list[str]] = {}
    symbols: frozenset[str] = frozenset()
    comment: str = ""
    openings: tuple[bytes, ...] = ()  # the first bytes of a sample of its functions
    gpu_images: tuple[GpuImage, ...] | None = None
    misalignments: tuple[int, ...] = ()  # the addresses of those functions, modulo 16
    hooks: tuple[str, ...] | None = None  # what it imports of the compilers' run-time checks
    producers: tuple[str, ...] = ()  # the command lines that GCC recorded

    @property
    def name(self) -> str:
        return basename(self.path)

    def holds(self, marker: Marker) -> bool:
        return bool(self.strings.get(marker.value))

    def capture(self, marker: Marker, pattern: str) -> str | None:
        found = (re.search(pattern, text) for text in self.strings.get(marker.value, []))
        return next((match[1] for match in found if match), None)

    def needs(self, prefix: str) -> str | None:
        return next((name for name in self.needed if basename(name).startswith(prefix)), None)

    @property
    def legible(self) -> bool:
        """Whether a missing marker means anything: a packed or damaged library hides them all."""
        return self.holds(Marker.MXNET)

    @property
    def compiler(self) -> str | None:
        # Start-up files and static dependencies leave their own compilers' names here.
        names = [
            f"{'clang' if found[1] else 'GCC'} {found[2]}"
            for entry in self.comment.split("\0")
            if (found := re.search(r"(?:(clang) version|GCC: \(.*?\)) (\d[\d.]*)", entry))
        ]
        return ", ".join(dict.fromkeys(names)) or None

    @property
    def host_openings(self) -> tuple[bytes, ...]:
        # nvcc's host code is left unoptimised even in the wheels. The CPU code is linked first.
        return self.openings[: len(self.openings) // 5] if self.gpu_images else self.openings

    @property
    def unoptimised_share(self) -> float | None:
        sample = self.host_openings
        if self.architecture != "x86_64" or len(sample) < MIN_FUNCTIONS:
            return None
        return sum(bool(UNOPTIMISED_OPENING.match(code)) for code in sample) / len(sample)
