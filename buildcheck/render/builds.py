"""The facts of a build, as tables."""

from os.path import basename

from buildcheck.model.facts import FEATURE_TITLES, Snapshot
from buildcheck.render.tables import Row, Table, labelled, spelt


def _feature(build: Snapshot, name: str) -> str:
    version = build.features[name].version if name in build.features else None
    return f"{build.state(name)} ({version})" if version else build.state(name)


def _gpu_code(build: Snapshot) -> str | None:
    if build.gpu_code is None:
        return None
    ptx = f"PTX {spelt(build.gpu_code.ptx)}" if build.gpu_code.ptx else ""
    return "; ".join(filter(None, [spelt(build.gpu_code.machine_code), ptx])) or "none"


def _compared(build: Snapshot, features: dict[str, str]) -> dict[str, str | None]:
    """A row that a build has no value for is None, and does not count as a difference."""
    blas = build.blas
    runtimes = ", ".join(basename(path).split(".so")[0] for path in build.openmp.runtimes)
    return {
        "version": build.version,
        **{title: _feature(build, name) for name, title in features.items()},
        "GPU code": _gpu_code(build),
        "BLAS": blas.title + (" (static)" if blas.linkage == "static" else ""),
        "BLAS kernel": blas.kernel,
        "BLAS threads": str(blas.threads) if blas.threads else None,
        "OpenMP runtime": runtimes or None,
        "OpenMP threads": str(build.openmp.threads) if build.openmp.threads else None,
        "compiler": build.compiler,
        "Python": build.python_version,
        "NumPy": build.numpy_version,
    }


def _differ(ours: str | None, theirs: str | None) -> bool:
    if not ours or not theirs or "unknown" in (ours, theirs):
        return False
    # A version or a linkage that one side does not tell is no difference.
    short, long = sorted((ours, theirs), key=len)
    return short != long and not long.startswith((f"{short} ", f"{short.removesuffix(')')}."))


def comparison(target: Snapshot, reference: Snapshot | None, brief: bool = False) -> Table:
    """Empty if nothing is known of the target. `brief` gathers what is unknown of it in a line."""
    features = {
        name: FEATURE_TITLES.get(name, name) for name in (*FEATURE_TITLES, *target.features)
    }
    ours = _compared(target, features)
    theirs = _compared(reference, features) if reference else {}
    columns = ("", "this build", "reference")[: 3 if reference else 2]
    unknown = [
        label
        for label, value in ours.items()
        if value == "unknown" and (brief or theirs.get(label) in (None, "unknown"))
    ]
    rows = [
        Row(
            (label, value or "-", theirs.get(label) or "-")[: len(columns)],
            "differs" if _differ(value, theirs.get(label)) else "",
        )
        for label, value in ours.items()
        if label not in unknown and (value or (theirs.get(label) and not (brief and target.pasted)))
    ]
    stated = (value for label, value in ours.items() if label not in ("Python", "NumPy"))
    known = target.library or any(value not in (None, "unknown") for value in stated)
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
