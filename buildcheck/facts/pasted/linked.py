"""Infers the BLAS, the OpenMP runtimes and MKLDNN from the libraries that libmxnet links."""

import re
from collections.abc import Mapping
from itertools import takewhile
from posixpath import basename

from buildcheck.facts.blas import VENDORS
from buildcheck.model.facts import Blas, Feature

Libraries = Mapping[str, str | None]  # the path of each name, in the loader's order

ANY_BLAS = ("libblas.", "libcblas.")
_OPENMP = re.compile(r"lib(?:gomp|omp|iomp5)[.-]")
# The commands that list only what the library itself asks for, and an entry of each.
_TOOLS = {
    "otool -L": (r"otool -L (.*)", r"^([/@\w]\S{1,500})\s\(compatibility\sversion"),
    "readelf": (r"readelf -\w{0,3}d\w{0,3} (.*)", r"\(NEEDED\)\sShared\slibrary:\s\[(\S{1,200})\]"),
}


def asked_for(text: str) -> tuple[str, dict[str, str | None]]:
    """Name the tool, and list the libraries in its output. It does not show if they are found."""
    for tool, (command, entry) in _TOOLS.items():
        parts = re.split(command, text)[1:]
        outputs = (out for of, out in zip(parts[::2], parts[1::2], strict=True) if "mxnet" in of)
        own = "\n".join(outputs) if parts else text if _names_itself(text) else ""
        if paths := re.findall(entry, own, re.M):
            return tool, {basename(path): path for path in paths}
    return "", {}


def _names_itself(text: str) -> bool:
    return any(f"libmxnet.{end}" in text for end in ("so:\n", "dylib:\n", "so]"))


def _vendor(name: str, path: str) -> str | None:
    if name.startswith(ANY_BLAS):
        folder = basename(path.rpartition("/")[0]).partition("-")[0]
        return next((vendor for vendor, row in VENDORS.items() if folder in row.folders), None)
    return next((vendor for vendor, row in VENDORS.items() if name.startswith(row.libraries)), None)


def blas(libraries: Libraries, tool: str) -> Blas:
    """Identify the BLAS. ldd lists libmxnet's own libraries before libc, and OpenCV's after it."""
    paths = {basename(name): path for name, path in libraries.items() if path}
    own = list(takewhile("libc.so.6".__ne__, paths))
    vendors = {name: vendor for name, path in paths.items() if (vendor := _vendor(name, path))}
    # A library under the common name may hand the work to one further down.
    if not any(name.startswith(ANY_BLAS) and name not in vendors for name in own):
        vendors = {name: vendor for name, vendor in vendors.items() if name in own}
    if len(set(vendors.values())) != 1 or "mklml" in vendors.values():
        return Blas()
    name, vendor = next(iter(vendors.items()))
    return Blas(vendor, f"{tool} lists {name}", "dynamic", paths[name])


def openmp_runtimes(libraries: Libraries) -> tuple[str, ...]:
    """List one path for each runtime's name, since a post may list the same build twice."""
    paths = {name: path for name, path in libraries.items() if path and _OPENMP.match(name)}
    return tuple(dict.fromkeys(paths.values()))


def lacking(libraries: Libraries, release: tuple[int, int, int] | None) -> dict[str, Feature]:
    """Infer a lack of MKLDNN from a whole list. Before 1.6 it is always a file of its own."""
    whole = {"libstdc++.so.6", "libm.so.6", "libgcc_s.so.1", "libc.so.6"} <= set(libraries)
    blas_seen = any("blas" in name for name in libraries)  # or the list was cut at its top
    unseen = not any(name.startswith(("libmkl", "libdnnl")) for name in libraries)
    if whole and blas_seen and unseen and release and release < (1, 6):
        return {"mkldnn": Feature("off", "it links no libmkldnn, as it would before 1.6")}
    return {}
