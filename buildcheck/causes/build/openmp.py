"""Finds a build without OpenMP, or one that loads several OpenMP runtimes."""

from collections.abc import Iterator
from os.path import basename

from buildcheck import wording
from buildcheck.causes import fixes
from buildcheck.causes.base import Case, Change, Family, Suspect, variables_arrived
from buildcheck.causes.rebuilding import switching
from buildcheck.causes.settings.threads import THREADED, use_threads
from buildcheck.model.remedies import instead
from buildcheck.targets import shell

PLACEMENT = ("OMP_PLACES", "OMP_PROC_BIND", "GOMP_CPU_AFFINITY", "KMP_AFFINITY")


def _missing(case: Case) -> Suspect:
    reference = case.reference
    single = reference is not None and reference.openmp.threads == 1
    differs = case.lacks("openmp")
    unseen = "The reference runs one thread here too; with more, it would pull ahead."
    return Suspect(
        code="openmp-missing",
        summary="Built without OpenMP, so each operator runs on one core",
        subjects=("openmp",),
        details=(unseen,) if single else (),
        predicts=() if single else THREADED,
        change=use_threads(reference, 1, on_reference=True) if reference and differs else None,
        fix=fixes.enable(case, "openmp", *switching("USE_OPENMP")),
        differs=differs,
        untimed="slowdown",
        needs_rebuild=True,
    )


def _duplicate(case: Case) -> Suspect:
    target, reference = case.target, case.reference
    runtimes = [basename(path) for path in target.openmp.runtimes]
    placed = dict.fromkeys(name for name in PLACEMENT if name in target.variables)
    alike = reference is not None and len(reference.openmp.runtimes) > 1 and all(
        reference.variables.get(name) == target.variables[name] for name in placed
    )  # fmt: skip
    one_runtime = "load only one of them"
    bundled = target.build_system == "cmake" and any(n.startswith("libomp") for n in runtimes)
    if bundled or any("/3rdparty/openmp/" in path for path in target.openmp.runtimes):
        one_runtime = "delete 3rdparty/openmp from the source tree, reconfigure and rebuild"
    pinned = f", with {wording.listing(placed)} set" if placed else ""
    clear = Change("target", "clearing the placement", placed, variables_arrived(placed))
    return Suspect(
        code="openmp-duplicate",
        summary=f"{len(runtimes)} OpenMP runtimes are loaded ({', '.join(runtimes)}){pinned}",
        subjects=(*runtimes, *placed),
        predicts=THREADED if placed else (),
        change=clear if placed else None,
        fix=(
            *shell.applying(placed, target.variable_sources),
            instead(one_runtime) if placed else one_runtime,
        ),
        differs=reference is not None and not alike,
        alone="slowdown",
        untimed="slowdown" if placed else "note",
    )


def detect(case: Case) -> Iterator[Suspect]:
    if case.target.state("openmp") == "off":
        yield _missing(case)
    if len(case.target.openmp.runtimes) > 1:
        yield _duplicate(case)


FAMILY = Family(detect=detect, cpu_only=True)
