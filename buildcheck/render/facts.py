"""The two builds side by side, and the machine."""

from os.path import basename

from buildcheck import wording
from buildcheck.model.facts import FEATURE_TITLES, Host, Snapshot
from buildcheck.render.page import Page

LABEL_WIDTH = 21


def _feature(build: Snapshot, name: str) -> str:
    version = build.features[name].version if name in build.features else None
    return f"{build.state(name)} ({version})" if version else build.state(name)


def _rows(build: Snapshot) -> dict[str, str | None]:
    """A row that a build has no value for is None, and does not count as a difference."""
    blas = build.blas
    runtimes = ", ".join(basename(path).split(".so")[0] for path in build.openmp.runtimes)
    return {
        "version": build.version,
        **{title: _feature(build, name) for name, title in FEATURE_TITLES.items()},
        "BLAS": blas.title + (", static" if blas.linkage == "static" else ""),
        "BLAS kernel": blas.kernel,
        "BLAS threads": str(blas.threads) if blas.threads else None,
        "OpenMP runtime": runtimes or None,
        "OpenMP threads": str(build.openmp.threads) if build.openmp.threads else None,
        "compiler": build.compiler,
        "Python": build.python_version,
        "NumPy": build.numpy_version,
    }


def _only_more_precise(*values: str) -> bool:
    short, long = sorted(values, key=len)
    return long.startswith(f"{short} (")


def table(page: Page, target: Snapshot, reference: Snapshot | None) -> None:
    ours, theirs = _rows(target), _rows(reference) if reference else {}
    column = (page.width - LABEL_WIDTH - 2) // 2
    if reference:
        page.line(("".ljust(LABEL_WIDTH + 2) + "this build".ljust(column) + "reference", "bold"))
    for label, value in ours.items():
        other = theirs.get(label)
        known = value and other and "unknown" not in (value, other)
        # A version that one side does not tell is no difference.
        differs = known and value != other and not _only_more_precise(str(value), str(other))
        if value or other:
            cells = f"{(value or '-') + ' ':{column}}{(other or '-') if reference else ''}"
            marked = f"{'*' if differs else ' '} {label:{LABEL_WIDTH}}{cells}"
            page.line((marked, "yellow" if differs else ""))


def evidence(page: Page, build: Snapshot) -> None:
    def pairs(values: dict[str, str]) -> str:
        return "; ".join(f"{name}: {value}" for name, value in values.items())

    rows = {
        **{FEATURE_TITLES.get(name, name): f.evidence for name, f in build.features.items()},
        "BLAS": build.blas.evidence,
        "MKLDNN runs on": build.mkldnn_isa,
        "OpenCV options": pairs(build.opencv_options),
        "build file": build.build_file,
        "build options": pairs(build.build_options),
        "commit": build.commit,
        "interpreter": build.python,
        "bridged": ", ".join(build.bridged),
    }
    for label, text in rows.items():
        if text:
            page.paragraph(text, label.ljust(LABEL_WIDTH), indent=2)


def host(page: Page, machine: Host, variables: dict[str, str | None]) -> None:
    parts = [
        f"{machine.cpu_model or machine.machine}",
        f"{machine.usable_cpus} of {wording.count(machine.logical_cpus, 'CPU')} usable",
    ]
    if machine.physical_cores:
        parts.append(wording.count(machine.physical_cores, "physical core"))
    if machine.cpu_quota:
        parts.append(f"cgroup quota {machine.cpu_quota:g}")
    if memory := min(filter(None, [machine.memory_bytes, machine.memory_limit_bytes]), default=0):
        parts.append(f"{memory / 2**30:.1f} GiB")
    page.paragraph(", ".join([*parts, f"load {machine.load_average:.1f}"]), "Machine:   ")
    shown = (name if value is None else f"{name}={value}" for name, value in variables.items())
    page.paragraph(" ".join(shown) or "none that bear on speed", "Variables: ")
