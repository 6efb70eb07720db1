"""Identifies the BLAS that serves libmxnet's GEMM. NumPy's own, in the same process, is not it."""

import re
from collections.abc import Mapping, Sequence
from os.path import basename, dirname, join
from typing import Any, Literal

from buildcheck.facts.binary import Binary, Marker, read_binary
from buildcheck.model.facts import Blas
from buildcheck.targets.machine import Machine

VENDOR_SYMBOLS = {
    "flexiblas_get_version": "flexiblas",
    "openblas_get_config": "openblas",
    "MKL_Get_Version_String": "mkl",
    "bli_info_get_version_str": "blis",
    "ATL_buildinfo": "atlas",
    "ATL_sgemm": "atlas",
    "armplversion": "armpl",
}
VENDOR_MARKERS = {
    Marker.OPENBLAS: "openblas",
    Marker.MKL: "mkl",
    Marker.BLIS: "blis",
    Marker.ATLAS: "atlas",
}
OPENBLAS_THREADING: dict[int | None, Literal["none", "pthreads", "openmp"]] = {
    0: "none",
    1: "pthreads",
    2: "openmp",
}
# Tuned libraries borrow netlib's CBLAS wrapper too, but none is as small as the reference.
REFERENCE_MAX_BYTES = 2 << 20


def working_threads(nanoseconds: Sequence[int]) -> int | None:
    """How many threads did a real part of a matrix product."""
    busiest = max(nanoseconds, default=0)
    return sum(spent >= 0.3 * busiest for spent in nanoseconds) if busiest else None


def _by_markers(binary: Binary) -> tuple[str, str] | None:
    for marker, vendor in VENDOR_MARKERS.items():
        if binary.holds(marker):
            return vendor, f'{binary.name} holds "{marker.value}"'
    return None


def _openblas_version(binary: Binary) -> str | None:
    return binary.capture(Marker.OPENBLAS_VERSION, r"OpenBLAS (0[\d.]+\d)")


def _loaded(machine: Machine, path: str, asked: Mapping[str, Any]) -> Blas | None:
    binding = f"GEMM binds to {basename(path)}"
    for symbol, vendor in VENDOR_SYMBOLS.items():
        if symbol in asked["signs"]:
            version = re.search(r"\d+\.\d+(\.\d+)?", asked["config"] or "")
            return Blas(
                vendor,
                f"{binding}, which provides {symbol}",
                "dynamic",
                path,
                version=version[0] if version else None,
                kernel=asked["kernel"],
                threading=OPENBLAS_THREADING.get(asked["parallel"], "unknown"),
            )
    if marked := _by_markers(read_binary(machine, path)):
        return Blas(marked[0], f"{binding}; {marked[1]}", "dynamic", path)
    return None


def _bound(machine: Machine, process: Mapping[str, Any]) -> Blas:
    # A thin CBLAS wrapper leaves the work to whichever library provides sgemm_.
    paths = [process["owners"][role] for role in ("cblas", "blas") if role in process["owners"]]
    for path in paths:
        if found := _loaded(machine, path, process["blas"][path]):
            return found
    netlib = "RowMajorStrg" in process["blas"][paths[0]]["signs"]
    binding = f"GEMM binds to {basename(paths[-1])}"
    if netlib and machine.size(paths[-1]) < REFERENCE_MAX_BYTES:
        evidence = f"{binding}, a small library with netlib's symbols and no vendor's"
        return Blas("reference", evidence, "dynamic", paths[-1], threading="none")
    return Blas("unknown", f"{binding}, which names no vendor", "dynamic", paths[-1])


def _bundled(machine: Machine, mxnet: Binary) -> Blas:
    """Without a process to ask, only a library shipped beside libmxnet is a safe answer."""
    assert mxnet.library
    for name in mxnet.library.needed:
        path = machine.real_file(join(dirname(mxnet.library.path), name))
        if path and re.search("blas|mklml", name):
            shipped = read_binary(machine, path)
            if marked := _by_markers(shipped):
                evidence = f"{name} ships with {mxnet.name}, but was not seen loaded"
                return Blas(marked[0], evidence, "dynamic", path, _openblas_version(shipped))
    return Blas(evidence="it is linked dynamically, and was not seen loaded", linkage="dynamic")


def identify(
    machine: Machine, mxnet: Binary, process: Mapping[str, Any] | None, import_log: str
) -> Blas:
    if "cblas_sgemm" in mxnet.symbols:
        owner = process["owners"].get("cblas") if process else None
        if process and owner and mxnet.library and owner != mxnet.library.path:
            return _bound(machine, process)
        if not owner and not _by_markers(mxnet):
            return _bundled(machine, mxnet)
    if marked := _by_markers(mxnet):
        # OPENBLAS_VERBOSE=2 makes it print its kernel. SciPy's, if any, comes after MXNet's.
        kernel = re.search(r"^Core: (\w+)", import_log, re.MULTILINE)
        return Blas(
            marked[0],
            f"linked statically: {marked[1]}",
            "static",
            version=_openblas_version(mxnet),
            kernel=kernel[1] if kernel and marked[0] == "openblas" else None,
        )
    return Blas()
