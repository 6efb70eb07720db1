"""The facts of a build, as tables."""

import re
from dataclasses import dataclass
from os.path import basename

from buildcheck.model import differences
from buildcheck.model.facts import FEATURE_TITLES, Snapshot
from buildcheck.render.tables import Row, Table, labelled, spelt

# The rows of the comparison that follow the features.
TITLES = {
    "gpu_code": "GPU code",
    "blas": "BLAS",
    "blas_kernel": "BLAS kernel",
    "blas_threads": "BLAS threads",
    "openmp_runtime": "OpenMP runtime",
    "openmp_threads": "OpenMP threads",
    "compiler": "compiler",
    "slow_flags": "slow compiler flags",
    "python": "Python",
    "numpy": "NumPy",
}


@dataclass(frozen=True)
class _Cell:
    text: str | None = None
    parts: tuple[str, ...] = ()  # what is compared, the most general first

    def differs(self, other: "_Cell") -> bool:
        """A version or a linkage that one side does not tell is no difference."""
        if "unknown" in (self.text, other.text):
            return False
        return any(ours != theirs for ours, theirs in zip(self.parts, other.parts, strict=False))


def _cell(value: str | None, version: str | None = None) -> _Cell:
    if not value:
        return _Cell()
    if not version:
        return _Cell(value, tuple(re.split("[ .]", value)))
    return _Cell(f"{value} ({version})", (value, *version.split(".")))


def _blas(build: Snapshot) -> _Cell:
    blas = build.blas
    parts = (blas.vendor, *blas.version.split(".")) if blas.version else (blas.vendor,)
    if blas.linkage == "static":
        return _Cell(f"{blas.title} (static)", (*parts, "static"))
    return _Cell(blas.title, parts)


def _gpu_code(build: Snapshot) -> str | None:
    if build.gpu_code is None:
        return None
    ptx = f"PTX {spelt(build.gpu_code.ptx)}" if build.gpu_code.ptx else ""
    return "; ".join(filter(None, [spelt(build.gpu_code.machine_code), ptx])) or "none"


def _slow_flags(build: Snapshot) -> _Cell:
    if build.slow_flags is None:
        return _Cell()
    names = ", ".join(dict.fromkeys(" or ".join(flag.names) for flag in build.slow_flags))
    return _Cell(names or None, (names,))


def _cells(build: Snapshot, titles: dict[str, str]) -> dict[str, _Cell]:
    """By key. Features and libraries are shown in more detail than the common facts hold."""
    facts = differences.facts(build)
    runtimes = ", ".join(basename(path).split(".so")[0] for path in build.openmp.runtimes)
    cells = {
        **{key: _cell(fact.value) for key, fact in facts.items() if key not in FEATURE_TITLES},
        **{name: _cell(feature.state, feature.version) for name, feature in build.features.items()},
        "gpu_code": _cell(_gpu_code(build)),
        "blas": _blas(build),
        "slow_flags": _slow_flags(build),
        "openmp_runtime": _cell(runtimes),
    }
    return {key: cells.get(key, _Cell("unknown")) for key in titles}


def comparison(target: Snapshot, reference: Snapshot | None, brief: bool = False) -> Table:
    """Empty if nothing is known of the target. `brief` gathers what is unknown of it in a line."""
    if target.framework != "mxnet":
        return Table("Features", [], ("", "this build"))
    if reference and reference.framework != "mxnet":
        reference = None
    features = {
        name: FEATURE_TITLES.get(name, name) for name in (*FEATURE_TITLES, *target.features)
    }
    titles = {"version": "version", **features, **TITLES}
    ours = _cells(target, titles)
    theirs = _cells(reference, titles) if reference else {}
    columns = ("", "this build", "reference") if reference else ("", "this build")
    rows, unknown = [], []
    for key, cell in ours.items():
        other = theirs.get(key, _Cell())
        if cell.text == "unknown" and (brief or other.text in (None, "unknown")):
            unknown.append(titles[key])
        elif cell.text or (other.text and not (brief and target.pasted)):
            texts = (titles[key], cell.text or "-", other.text or "-")
            rows.append(Row(texts[: len(columns)], "differs" if cell.differs(other) else ""))
    stated = (cell.text for key, cell in ours.items() if key not in ("python", "numpy"))
    known = target.library or any(text not in (None, "unknown") for text in stated)
    note = f"Unknown: {', '.join(unknown)}." if unknown else ""
    return Table("Features", rows if known else [], columns, note=note)


def installation(title: str, build: Snapshot, with_versions: bool = False) -> Table:
    """`with_versions` is for a build that the comparison does not show."""
    python, checked = build.interpreter, build.checked_kernels
    outcomes = {name: failure.message if failure else "right" for name, failure in checked.items()}
    rows = {
        "variant": build.official_wheel or build.distribution,
        "origin": "an official wheel" if build.official_wheel else build.origin,
        "commit": build.commit,
        "architecture": build.architecture,
        "library": build.library,
        "package": build.package,
        "BLAS library": build.blas.library,
        "BLAS threading": build.blas.threading,
        "OpenMP libraries": build.openmp.runtimes,
        "CUDA libraries": build.cuda_libraries,
        "MKLDNN runs on": build.mkldnn_isa,
        "build system": build.build_system,
        "build file": build.build_file,
        "build options": " ".join(f"{name}={text}" for name, text in build.build_options.items()),
        "OpenCV options": build.opencv_options,
        "interpreter": build.python,
        "Python": with_versions and build.python_version,
        "NumPy": with_versions and build.numpy_version,
        "Python build": python and f"{python.build}; {python.compiler}; {python.bits}-bit",
        "pip": python and (python.pip_version, python.pip_folder),
        "bridged": build.bridged,
        "results checked": outcomes,
    }
    return labelled(title, {label: value for label, value in rows.items() if value != "unknown"})


def loading(title: str, build: Snapshot, told: str) -> Table:
    """What keeps a build from loading, less what the findings, in `told`, have said already."""

    def untold(*names: str | None) -> bool:
        return any(name and basename(name) not in told for name in names)

    linking, shadow, cpu = build.linking, build.shadow, build.instructions
    failures = (build.failure, build.unbridged_failure)
    rows = {
        "error": [f.message for f in failures if f and f.message not in told],
        "missing libraries": [item for item in linking.missing if untold(item.name)],
        "undefined symbols": [item for item in linking.undefined if untold(item.name)],
        "for another CPU": [item for item in linking.foreign if untold(item.path)],
        "damaged files": list(filter(untold, linking.damaged)),
        "illegal instruction": cpu and untold(*cpu.lacking, cpu.faulting, cpu.library) and cpu,
        "share one folder": untold(*build.overlapping) and build.overlapping,
        "shadowed": shadow and shadow.found not in told and shadow,
    }
    frames = next((failure.frames for failure in failures if failure and failure.frames), ())
    traceback = {f"traceback {number}": frame for number, frame in enumerate(frames, 1)}
    return labelled(title, {**rows, **traceback})


def evidence(title: str, build: Snapshot) -> Table:
    reasons = {FEATURE_TITLES.get(name, name): f.evidence for name, f in build.features.items()}
    blas = build.blas.evidence if build.features or build.blas.vendor != "unknown" else None
    words = set(spelt(list(reasons.values())).split())
    flags = {name: on for name, on in build.flags.items() if name not in words}
    others = {
        "other flags on": [name for name, on in flags.items() if on],
        "other flags off": [name for name, on in flags.items() if not on],
    }
    return labelled(title, {**reasons, "BLAS": blas, **others})
