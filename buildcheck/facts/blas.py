"""Identifies the BLAS that serves libmxnet's GEMM. NumPy's own, in the same process, is not it."""

import re
from collections.abc import Sequence
from os.path import basename, dirname, join
from typing import Literal

from msgspec import Struct

from buildcheck import tables
from buildcheck.facts.binary import Binary, Marker
from buildcheck.facts.survey import LoadedBlas, Process, Survey
from buildcheck.model.facts import Blas


class Vendor(Struct, frozen=True, forbid_unknown_fields=True):
    symbols: tuple[str, ...] = ()  # that only its libraries define
    libraries: tuple[str, ...] = ()  # how the names of its files start
    folders: tuple[str, ...] = ()  # Debian keeps each BLAS in a folder of its own, under one name


class _Table(Struct, frozen=True, forbid_unknown_fields=True):
    vendors: dict[str, Vendor]
    openblas_kernels: dict[str, frozenset[str]]


_TABLE = tables.beside(__file__, _Table)
VENDORS, KERNEL_NEEDS = _TABLE.vendors, _TABLE.openblas_kernels
VENDOR_SYMBOLS = {symbol: name for name, row in VENDORS.items() for symbol in row.symbols}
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
    """Count the threads that did a real part of a matrix product."""
    busiest = max(nanoseconds, default=0)
    return sum(spent >= 0.3 * busiest for spent in nanoseconds) if busiest else None


def _by_markers(binary: Binary) -> tuple[str, str] | None:
    for marker, vendor in VENDOR_MARKERS.items():
        if binary.holds(marker):
            return vendor, f'{binary.name} holds "{marker.value}"'
    return None


def _openblas_version(binary: Binary) -> str | None:
    return binary.capture(Marker.OPENBLAS_VERSION, r"OpenBLAS (0[\d.]+\d)")


def _loaded(library: Binary, asked: LoadedBlas) -> Blas | None:
    path = library.path
    binding = f"GEMM binds to {basename(path)}"
    for symbol, vendor in VENDOR_SYMBOLS.items():
        if symbol in asked.signs:
            version = re.search(r"\d+\.\d+(\.\d+)?", asked.config or "")
            threading = OPENBLAS_THREADING.get(asked.parallel)
            return Blas(
                vendor,
                f"{binding}, which provides {symbol}",
                "dynamic",
                path,
                version=version[0] if version else None,
                kernel=asked.kernel,
                threading=threading or "unknown",
            )
    if marked := _by_markers(library):
        return Blas(marked[0], f"{binding}; {marked[1]}", "dynamic", path)
    return None


def _bound(survey: Survey, process: Process) -> Blas:
    # A thin CBLAS wrapper leaves the work to whichever library provides sgemm_.
    paths = [process.owners[role] for role in ("cblas", "blas") if role in process.owners]
    for path in paths:
        if found := _loaded(survey.binary(path), process.blas[path]):
            return found
    netlib = "RowMajorStrg" in process.blas[paths[0]].signs
    binding = f"GEMM binds to {basename(paths[-1])}"
    if netlib and 0 < survey.binary(paths[-1]).size < REFERENCE_MAX_BYTES:
        evidence = f"{binding}, a small library with netlib's symbols and no vendor's"
        return Blas("reference", evidence, "dynamic", paths[-1], threading="none")
    return Blas("unknown", f"{binding}, which names no vendor", "dynamic", paths[-1])


def _bundled(survey: Survey, mxnet: Binary) -> Blas:
    """Identify a BLAS shipped beside libmxnet. With no process to ask, no other is certain."""
    for name in mxnet.needed:
        shipped = survey.binary(join(dirname(mxnet.path), name))
        if marked := _by_markers(shipped):
            evidence = f"{name} ships with {mxnet.name}, but was not seen loaded"
            return Blas(marked[0], evidence, "dynamic", shipped.path, _openblas_version(shipped))
    return Blas(evidence="it is linked dynamically, and was not seen loaded", linkage="dynamic")


def identify(survey: Survey, mxnet: Binary) -> Blas:
    process = survey.run.process
    if "cblas_sgemm" in mxnet.symbols:
        owner = process.owners.get("cblas") if process else None
        if process and owner and owner != mxnet.path:
            return _bound(survey, process)
        if not owner and not _by_markers(mxnet):
            return _bundled(survey, mxnet)
    if marked := _by_markers(mxnet):
        # OPENBLAS_VERBOSE=2 makes it print its kernel. SciPy's, if any, comes after MXNet's.
        kernel = re.search(r"^Core: (\w+)", survey.run.import_log, re.MULTILINE)
        return Blas(
            marked[0],
            f"linked statically: {marked[1]}",
            "static",
            version=_openblas_version(mxnet),
            kernel=kernel[1] if kernel and marked[0] == "openblas" else None,
        )
    return Blas()
