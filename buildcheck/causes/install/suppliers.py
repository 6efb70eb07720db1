"""Which package supplies a shared library."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from os.path import basename

from buildcheck.model.compatibility import numbers


@dataclass(frozen=True)
class Supplier:
    title: str
    apt: str | None = None
    conda: str | None = None
    pip: str | None = None
    otherwise: str | None = None  # where no package manager has it


REINSTALL = "it comes with MXNet: reinstall the wheel, or keep it beside a library that you move"
GLIBC = Supplier(
    "glibc", otherwise="use a distribution with glibc, such as Debian; Alpine has musl"
)
SYSTEM = {
    r"libgomp\.so\.1": Supplier("GCC's OpenMP runtime", "libgomp1", "libgomp"),
    r"libquadmath\.so\.0": Supplier("GCC's quad-precision library", "libquadmath0"),
    r"libstdc\+\+\.so\.6": Supplier("GCC's C++ library", "libstdc++6", "libstdcxx-ng"),
    r"libgcc_s\.so\.1": Supplier("GCC's runtime", "libgcc-s1", "libgcc-ng"),
    r"libatomic\.so\.1": Supplier("GCC's atomics library", "libatomic1"),
    r"libgfortran\.so\.5": Supplier("GCC's Fortran runtime", "libgfortran5"),
    r"libgfortran\.so\.([34])": Supplier(
        r"an old GCC's Fortran runtime, libgfortran\1",
        otherwise="reinstall a wheel, which holds its libgfortran; only old distributions have it",
    ),
    r"libopenblas\.so\.0": Supplier("OpenBLAS", "libopenblas0", "libopenblas"),
    r"libblas\.so\.3": Supplier("a BLAS", "libopenblas0", "libblas"),
    r"liblapack\.so\.3": Supplier("LAPACK", "liblapack3", "liblapack"),
    r"lib(atlas|cblas|f77blas)\.so\.3": Supplier("ATLAS", "libatlas3-base"),
    r"libomp\.so(\.5)?": Supplier("LLVM's OpenMP runtime", "libomp-dev", "llvm-openmp"),
    r"libjemalloc\.so\.(\d)": Supplier("jemalloc", r"libjemalloc\1"),
    r"libturbojpeg\.so\.0": Supplier("TurboJPEG", "libturbojpeg0"),
    r"libjpeg\.so\.62": Supplier("libjpeg", "libjpeg62-turbo"),
    r"libjpeg\.so\.8": Supplier("libjpeg", conda="libjpeg-turbo"),
    r"libcurl\.so\.4": Supplier("curl", "libcurl4", "libcurl"),
    r"libzmq\.so\.5": Supplier("ZeroMQ", "libzmq5", "zeromq"),
    r"libz\.so\.1": Supplier("zlib", "zlib1g", "libzlib"),
    r"lib(ssl|crypto)\.so\.([\d.]+)": Supplier(r"OpenSSL \2", r"libssl\2"),
    r"libopencv_(\w+)\.so\.([\d.]+)": Supplier(r"OpenCV \2", r"libopencv-\1\2"),
    r"libmkl_\w+\.so.*": Supplier("Intel MKL", conda="mkl"),
    r"libiomp5\.so": Supplier("Intel's OpenMP runtime", pip="intel-openmp"),
    r"lib(mkldnn|dnnl|mklml_\w+)\.so.*": Supplier("MKLDNN", otherwise=REINSTALL),
    r"lib(armpl\w*|amath|astring)\.so.*": Supplier(
        "Arm Performance Libraries", otherwise="install Arm Performance Libraries from Arm"
    ),
    r"(ld-linux.*|lib(c|m|dl|rt|pthread)\.so\.\d)": GLIBC,
    r"lib(cuda|nvidia-ml)\.so(\.1)?": Supplier(
        "the NVIDIA driver",
        otherwise="install the NVIDIA driver (in a container: `docker run --gpus all`)",
    ),
}
# NVIDIA's own wheels hold exactly these. Other releases come only with a whole toolkit.
IN_WHEELS = {
    "11": {
        "libcudart.so.11.0": "cuda-runtime", "libcublas.so.11": "cublas",
        "libcublasLt.so.11": "cublas", "libcufft.so.10": "cufft", "libcurand.so.10": "curand",
        "libcusolver.so.11": "cusolver", "libcusparse.so.11": "cusparse",
        "libnvrtc.so.11.2": "cuda-nvrtc", "libnvToolsExt.so.1": "nvtx", "libnccl.so.2": "nccl",
        "libcudnn.so.8": "cudnn",
    },
}  # fmt: skip
TOOLKIT = re.compile(r"lib(cu(dart|blas|blasLt|fft|rand|solver|sparse|pti)|nvrtc|nvToolsExt)\.so")


def cuda_release(names: Iterable[str]) -> str | None:
    """Up to 11.1, some library's name holds the toolkit's whole version."""
    pattern = r"lib(?:nvrtc|cudart)\.so\.(\d+\.\d)|libcu(?!dnn)\w+\.so\.([89]\.\d|10\.0)"
    found = filter(None, (re.fullmatch(pattern, name) for name in names))
    return max((match[1] or match[2] for match in found), key=float, default=None)


def _nvidia(name: str, cuda: str | None) -> Supplier | None:
    major = (cuda or "").partition(".")[0]
    part = IN_WHEELS.get(major, {}).get(name)
    wheel = f"nvidia-{part}-cu{major}" if part else None
    if found := re.fullmatch(r"libcudnn\w*\.so\.(\d)", name):
        pinned = f"{wheel}=={found[1]}.*" if wheel else None
        return Supplier(f"cuDNN {found[1]}", conda=f"cudnn={found[1]}", pip=pinned)
    if name.startswith("libnccl.so"):
        return Supplier("NCCL", conda="nccl", pip=wheel)
    if TOOLKIT.match(name):
        package = f"cudatoolkit={cuda}" if cuda and (9, 2) <= numbers(cuda) < (12,) else None
        advice = f"install the CUDA toolkit {cuda or 'that this build was made with'}"
        return Supplier(f"CUDA {cuda or 'toolkit'}", conda=package, pip=wheel, otherwise=advice)
    return None


def supplier(name: str, cuda: str | None) -> Supplier | None:
    name = basename(name)
    for pattern, found in SYSTEM.items():
        if match := re.fullmatch(pattern, name):
            apt = match.expand(found.apt) if found.apt else None
            return Supplier(match.expand(found.title), apt, found.conda, found.pip, found.otherwise)
    return _nvidia(name, cuda)
