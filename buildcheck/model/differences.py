"""The facts by which two builds are compared: by a baseline, a fleet, and the feature table."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from os.path import basename

from buildcheck.model.facts import FEATURE_TITLES, Snapshot

DRIVER = ("libcuda.", "libnvidia")  # these come with the host, not with the build


@dataclass(frozen=True)
class Fact:
    key: str
    title: str  # `fleet --json` prints it, so it cannot be reworded
    value: str | None  # None: unknown


def serving_vendor(build: Snapshot) -> str | None:
    """None unless it was seen to serve: an option says only what MXNet was compiled against."""
    blas = build.blas
    seen = blas.linkage == "static" or (blas.library and build.failure is None)
    return (
        blas.vendor if blas.vendor == "reference" or (seen and blas.vendor != "unknown") else None
    )


def _joined(names: Iterable[str]) -> str | None:
    return ", ".join(sorted(set(names))) or None


def _visible_gpus(build: Snapshot) -> str | None:
    if build.gpus is None or build.gpus.problem:
        return None
    visible = Counter(gpu.name for gpu in build.gpus.devices if gpu.visible is not False)
    return ", ".join(f"{count} x {name}" for name, count in sorted(visible.items())) or "none"


def facts(build: Snapshot) -> dict[str, Fact]:
    """By key. Libraries go by file name: a folder follows the installation, and may be redacted."""
    host, gpus, code = build.host, build.gpus, build.gpu_code
    blas, vendor = build.blas, serving_vendor(build)
    examined = build.library is not None and build.pasted is None
    threading = blas.threading if vendor and blas.threading != "unknown" else None
    runtimes = _joined(re.split(r"[-.]", basename(path))[0] for path in build.openmp.runtimes)
    if not runtimes and examined and not build.failure:
        runtimes = "none"
    cuda = [name for name in map(basename, build.cuda_libraries) if not name.startswith(DRIVER)]
    rows: list[tuple[str, str, object]] = [
        ("version", "MXNet's version", build.version),
        ("commit", "MXNet's commit", build.commit),
        ("wheel", "official wheel", build.official_wheel or ("none" if examined else None)),
        ("size", "libmxnet's size in bytes", build.library_size),
        ("compiler", "compiler", build.compiler),
        ("blas", "BLAS", vendor),
        ("blas_version", "BLAS version", blas.version if vendor else None),
        ("blas_threading", "BLAS threading", threading),
        ("blas_kernel", "BLAS kernel", blas.kernel),
        ("blas_threads", "BLAS thread count", blas.threads or None),
        ("openmp_runtime", "OpenMP runtime", runtimes),
        ("openmp_threads", "OpenMP thread count", build.openmp.threads or None),
        ("mkldnn_isa", "MKLDNN's instruction set", build.mkldnn_isa),
        ("cuda_libraries", "set of CUDA libraries", _joined(cuda)),
        ("machine_code", "GPU machine code", code and _joined(code.machine_code)),
        ("ptx", "PTX", code and _joined(code.ptx)),
        ("cpu", "CPU", host and host.cpu_model),
        ("usable_cpus", "number of usable CPUs", host and host.usable_cpus),
        ("libc", "C library", host and host.libc),
        ("gpu_models", "GPU", gpus and (_joined(gpu.name for gpu in gpus.devices) or "none")),
        ("visible_gpus", "GPU", _visible_gpus(build)),
        ("gpu_driver", "GPU driver", gpus and gpus.driver),
        ("python", "Python", build.python_version),
        ("numpy", "NumPy", build.numpy_version),
    ]
    for name, title in FEATURE_TITLES.items():
        state, feature = build.state(name), build.features.get(name)
        rows.append((name, title, None if state == "unknown" else state))
        rows.append((f"{name}_version", f"{title} version", feature and feature.version))
    return {
        key: Fact(key, title, None if value is None else str(value)) for key, title, value in rows
    }
