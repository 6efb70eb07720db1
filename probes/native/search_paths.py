"""Lists where glibc's loader looks for a library, and where unused copies tend to lie."""
import glob
import os
import platform
import re
import struct
import sys

from ..core.files import literally
from ..core.hints import Dict, List
from ..core.protocol import native, text

CACHE, CACHE_MAGIC, CACHE_HEADER = "/etc/ld.so.cache", b"glibc-ld.so.cache1.1", 48
# Never a stubs folder: what lies there links, and cannot run.
SPARE_IN_PYTHON = ("nvidia/*/lib", "torch/lib")
SPARE_IN_PREFIX = ("lib", "lib64", "targets/*/lib")
SPARE_IN_TREE = (".", "../lib", "../deps/lib", "3rdparty/*/src", "3rdparty/*/runtime/src",
                 "../3rdparty/mkldnn/build/install/lib*")
SPARE_ON_MACHINE = (
    "/usr/local/cuda*/lib64", "/usr/local/nvidia/lib64", "/usr/local/lib", "/usr/local/lib64",
    "/usr/lib/wsl/lib", "/opt/OpenBLAS/lib", "/opt/intel/mkl/lib/intel64", "/opt/intel/lib/intel64",
    "/opt/intel/oneapi/*/latest/lib", "/opt/intel/oneapi/*/latest/lib/intel64", "/opt/arm/*/lib",
)


def multiarch():
    # type: () -> List[str]
    """List this system's names for the library folder, which $LIB stands for."""
    return [path[len("/usr/"):] for path in glob.glob("/usr/lib/*-linux-*")] + ["lib64", "lib"]


def expand(entries, origin):
    # type: (List[str], str) -> List[str]
    """List the folders in RPATH-like lists. An empty entry is the working folder."""
    folders = []
    for entry in [part for listed in entries if listed for part in listed.split(":")]:
        entry = re.sub(r"\$(ORIGIN\b|{ORIGIN})", lambda _: origin, entry)
        entry = re.sub(r"\$(PLATFORM\b|{PLATFORM})", platform.machine(), entry)
        head, token, tail = entry.replace("${LIB}", "$LIB").partition("$LIB")
        folders += [head + name + tail for name in multiarch()] if token else [entry or "."]
    return folders


def defaults():
    # type: () -> List[str]
    """List the loader's own folders. Debian's omits lib64, and Red Hat's the multiarch ones."""
    names = [name for name in multiarch() if name != "lib64" or len(multiarch()) == 2]
    return [root + name for name in names for root in ("/", "/usr/")]


def cached(path=CACHE):
    # type: (str) -> Dict[str, List[str]]
    """Read ldconfig's cache: the files for each name, best first."""
    found = {}  # type: Dict[str, List[str]]
    try:
        with open(path, "rb") as stream:
            data = stream.read()
        data = data[data.index(CACHE_MAGIC):]  # an older format may come first
        for index in range(struct.unpack_from("=I", data, len(CACHE_MAGIC))[0]):
            name, place = [native(text(data[at:data.index(b"\0", at)]))
                           for at in struct.unpack_from("=4xII", data, CACHE_HEADER + 24 * index)]
            found.setdefault(name, []).append(place)
    except (IOError, OSError, ValueError, struct.error):
        pass
    return found


def spare(library):
    # type: (str) -> List[str]
    """List the folders that may hold an unused copy, the environment's own first."""
    variables = ("CONDA_PREFIX", "CUDA_HOME", "CUDA_PATH")
    prefixes = [sys.prefix, getattr(sys, "base_prefix", "")] + [os.getenv(n, "") for n in variables]
    places = ((sys.path, SPARE_IN_PYTHON), ([os.path.dirname(library)], SPARE_IN_TREE),
              (prefixes, SPARE_IN_PREFIX))
    patterns = [os.path.join(literally(root), tail)
                for roots, tails in places for root in roots if root for tail in tails]
    return [os.path.abspath(folder) for pattern in patterns + list(SPARE_ON_MACHINE)
            for folder in sorted(glob.glob(pattern))]
