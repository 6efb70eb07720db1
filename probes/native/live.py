"""Asks the running process and its loader what MXNet really uses."""
import ctypes
import os
import sys

from ..core import files
from ..core.hints import Any, Dict, List, Optional
from ..core.protocol import native, text

RTLD_NOLOAD = 4
# Each of these identifies a library by what it defines, whatever its file is called.
LANDMARKS = {
    "cblas": "cblas_sgemm", "blas": "sgemm_", "jpeg": "jpeg_read_header",
    "opencv": "_ZN2cv19getBuildInformationEv", "imdecode": "_ZN2cv8imdecodeERKNS_11_InputArrayEi",
}
BLAS_SIGNS = ("openblas_get_config", "MKL_Get_Version_String", "bli_info_get_version_str",
              "ATL_buildinfo", "ATL_sgemm", "armplversion", "flexiblas_get_version",
              "RowMajorStrg")


class SymbolInfo(ctypes.Structure):
    _fields_ = [("file", ctypes.c_char_p), ("base", ctypes.c_void_p),
                ("name", ctypes.c_char_p), ("address", ctypes.c_void_p)]


class Feature(ctypes.Structure):
    _fields_ = [("name", ctypes.c_char_p), ("enabled", ctypes.c_bool)]


def symbol_info(function):
    # type: (Any) -> SymbolInfo
    info = SymbolInfo()
    ctypes.CDLL("libdl.so.2").dladdr(ctypes.cast(function, ctypes.c_void_p), ctypes.byref(info))
    return info


def owner(function):
    # type: (Any) -> Optional[str]
    path = symbol_info(function).file if function is not None else None
    return text(os.path.realpath(path)) if path else None


def bound(library, name):
    # type: (Any, str) -> Any
    """Find the definition that the library's calls reach: in preloads, then its dependencies."""
    function = getattr(ctypes.CDLL(None), name, None)
    return function if function is not None else getattr(library, name, None)


def already_loaded(path):
    # type: (str) -> Any
    return ctypes.CDLL(native(path), mode=RTLD_NOLOAD)


def call(library, name, result=ctypes.c_int):
    # type: (Any, str, Any) -> Any
    function = getattr(library, name, None)
    if function is None:
        return None
    function.restype = result
    return text(function())


def mappings():
    # type: () -> List[List[str]]
    with open("/proc/self/maps", "rb") as stream:
        return [text(line).rstrip("\n").split(None, 5) for line in stream]


def feature_flags(library):
    # type: (Any) -> Dict[str, bool]
    if not hasattr(library, "MXLibInfoFeatures"):
        return {}
    features, count = ctypes.POINTER(Feature)(), ctypes.c_size_t()
    library.MXLibInfoFeatures(ctypes.byref(features), ctypes.byref(count))
    return dict((text(features[index].name), features[index].enabled)
                for index in range(count.value))


def describe_blas(path):
    # type: (str) -> Dict[str, Any]
    library = already_loaded(path)
    config = call(library, "openblas_get_config", ctypes.c_char_p)
    if hasattr(library, "MKL_Get_Version_String"):
        buffer = ctypes.create_string_buffer(256)
        library.MKL_Get_Version_String(buffer, 255)
        config = text(buffer.value)
    return {
        "signs": [name for name in BLAS_SIGNS if hasattr(library, name)],
        "config": config or call(library, "bli_info_get_version_str", ctypes.c_char_p),
        "kernel": call(library, "openblas_get_corename", ctypes.c_char_p),
        "parallel": call(library, "openblas_get_parallel"),
    }


def openmp_runtimes(paths):
    # type: (List[str]) -> List[str]
    runtimes = []
    for path in paths:
        if "omp" in os.path.basename(path):
            try:
                function = getattr(already_loaded(path), "omp_get_max_threads", None)
            except OSError:
                continue  # mapped, but not a library
            if owner(function) == path:
                runtimes.append(path)
    return runtimes


def cuda_versions(library):
    # type: (Any) -> Dict[str, int]
    """Ask the dynamically linked CUDA libraries for their versions. This needs no GPU."""
    versions = {"cudnn": call(library, "cudnnGetVersion", ctypes.c_size_t)}
    if hasattr(library, "ncclGetVersion"):
        number = ctypes.c_int()
        library.ncclGetVersion(ctypes.byref(number))
        versions["nccl"] = number.value
    if hasattr(library, "nvrtcVersion"):  # from 11.2 to 11.8, its file has one name
        major, minor = ctypes.c_int(), ctypes.c_int()
        library.nvrtcVersion(ctypes.byref(major), ctypes.byref(minor))
        versions["nvrtc"] = 1000 * major.value + 10 * minor.value
    return dict(item for item in versions.items() if item[1])


def describe(path):
    # type: (str) -> Dict[str, Any]
    library, mxnet = already_loaded(path), sys.modules.get("mxnet")
    owners = dict((role, owner(bound(library, name))) for role, name in LANDMARKS.items())
    paths = sorted(set(row[5] for row in mappings() if len(row) > 5 and ".so" in row[5]))
    threads = bound(library, "omp_get_max_threads")
    blas_paths = filter(None, (owners["cblas"], owners["blas"]))
    return {
        "flags": feature_flags(library),
        "owners": dict((name, path) for name, path in owners.items() if path),
        "blas": dict((path, describe_blas(path)) for path in blas_paths),
        "libraries": paths,
        "openmp_runtimes": openmp_runtimes(paths),
        "openmp_threads": threads() if threads is not None else None,
        "binding": mxnet.nd.NDArray.__mro__[1].__module__ if mxnet else None,
        "cuda_versions": cuda_versions(library),
        "environ": dict((text(name), text(value)) for name, value in os.environ.items()),
    }


def library_version(path):
    # type: (str) -> int
    """Ask a library for its version, as in 10901, without its Python package."""
    version = ctypes.c_int()
    ctypes.CDLL(path).MXGetVersion(ctypes.byref(version))
    return version.value


def scan_memory(path, length, needles):
    # type: (str, int, List[str]) -> Dict[str, List[str]]
    """Scan libmxnet as loaded: a packed one has its strings nowhere else."""
    start = symbol_info(already_loaded(path).MXGetVersion).base
    pieces = []
    for row in mappings():
        low, high = [int(address, 16) for address in row[0].split("-")]
        low, high = max(low, start), min(high, start + length)
        if low < high and row[1].startswith("r"):
            pieces.append(ctypes.string_at(low, high - low))
    image = b"".join(pieces)
    return files.strings_holding(image, 0, len(image), needles)
