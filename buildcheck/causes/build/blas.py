"""Finds a slow BLAS library, a wrong BLAS kernel, or too few BLAS threads."""

from collections.abc import Iterator
from os.path import basename

from buildcheck import wording
from buildcheck.causes import fixes, rebuilding
from buildcheck.causes.base import GEMM_BOUND, Case, Change, Family, Search, Suspect
from buildcheck.causes.rebuilding import Edit
from buildcheck.facts import catalogue
from buildcheck.facts.blas import KERNEL_NEEDS
from buildcheck.model.facts import Blas, Snapshot
from buildcheck.model.remedies import Fix, together
from buildcheck.targets import shell
from buildcheck.targets.observe import Side

THREAD_VARIABLES = {"openblas": "OPENBLAS_NUM_THREADS", "mkl": "MKL_NUM_THREADS"}


def _known_slow(blas: Blas) -> str | None:
    if blas.vendor in ("reference", "atlas"):
        return blas.title
    return f"a single-threaded {blas.title}" if blas.threading == "none" else None


def _preloaded(build: Snapshot) -> str | None:
    stem = basename(build.blas.library or "?").partition(".so")[0]
    entries = (build.variables.get("LD_PRELOAD") or "").replace(":", " ").split()
    return next((e for e in entries if basename(e).partition(".so")[0] == stem), None)


def _with_good_blas(case: Case) -> Fix:
    target = case.target
    on_mac = catalogue.other_system(target) == "macOS"
    if rebuilding.release(target) < (1, 5):
        cmake = Edit({"BLAS": "apple" if on_mac else "Open"})
    else:
        cmake = Edit({"USE_BLAS": "apple" if on_mac else "open"})
    building = fixes.rebuild(target, Edit({"USE_BLAS": "apple" if on_mac else "openblas"}), cmake)
    if fixes.is_third_party(target):
        return fixes.ways(
            target, fixes.nearest_wheel(case, fixes.official_wheels(target)), building
        )
    if target.blas.vendor == "openblas":
        return (building.around("install a recent OpenBLAS that has threads; "),)
    return (building,)


def _slow_library(case: Case, change: Change | None = None) -> Suspect:
    target, reference = case.target, case.reference
    slow, static = _known_slow(target.blas), target.blas.linkage == "static"
    where = "linked statically" if static else basename(target.blas.library or "")
    fix = list(_with_good_blas(case))
    subjects = [where or target.blas.title]
    if entry := _preloaded(target):
        subjects.append("LD_PRELOAD")
        source = target.variable_sources.get("LD_PRELOAD")
        fix = [f"remove {entry} from LD_PRELOAD" + (f" in {source.title}" if source else "")]
    elif target.origin == "wheel" and slow and not fixes.is_third_party(target):
        fix = [f"reinstall the wheel: the official one does not use {slow}"]
    elif change:
        preload = together(shell.applying(change.variables, target.variable_sources))
        fix.append(preload.around("or, with no rebuild: "))
    same = reference is not None and slow is not None and _known_slow(reference.blas) == slow
    return Suspect(
        code="blas-slow",
        summary=f"Matrix products run on {slow or target.blas.title}"
        + (f" ({where})" if where else "")
        + ("" if slow else ", which is slower here"),
        subjects=tuple(subjects),
        predicts=GEMM_BOUND,
        change=change,
        fix=tuple(fix),
        differs=reference is not None and not same,
        alone="slowdown" if slow else None,
        untimed="slowdown" if slow else None,
    )


def _preload(search: Search) -> Change | None:
    """Make the change that preloads another BLAS, if any. Both must be shared libraries."""
    target = search.sides.target.snapshot
    if target.blas.linkage != "dynamic":
        return None
    lender = search.sides.reference.snapshot.blas if search.sides.reference else Blas()
    usable = lender.linkage == "dynamic" and lender.vendor != "unknown" and not _known_slow(lender)
    usable = usable and search.sides.one_file_system
    donor = lender.library if usable else search.lab.borrowed_blas(search.sides.target)
    if not donor or donor == target.blas.library or any(mark in donor for mark in " :"):
        return None  # LD_PRELOAD splits on both
    variables = {"LD_PRELOAD": " ".join(filter(None, [donor, target.variables.get("LD_PRELOAD")]))}
    if usable and lender.threading == "pthreads" and lender.threads:
        variables["OPENBLAS_NUM_THREADS"] = str(lender.threads)

    def confirm(side: Side) -> str | None:
        blas = side.snapshot.blas
        return f"GEMM binds to {blas.title} ({donor})" if blas.library == donor else None

    source = f"the other side's {lender.title}" if usable else "the OpenBLAS of mxnet 1.9.1"
    return Change("target", f"preloading {source}", variables, confirm)


def _better_kernel(case: Case) -> str | None:
    """Name an OpenBLAS kernel that this CPU can run, with wider instructions than the one used."""
    target, host = case.target, case.target.host or case.target.pasted
    chosen = (target.blas.kernel or "").lower()
    if not host or chosen not in KERNEL_NEEDS:
        return None
    # Early AVX-512 kernels miscomputed, so that one is tried only where the reference runs it.
    theirs = [case.reference.blas.kernel] if case.reference and case.reference.blas.kernel else []
    runnable = [
        name
        for name in ("Haswell", "Sandybridge", *theirs)
        if KERNEL_NEEDS.get(name.lower(), {"?"}) <= set(host.cpu_flags)
    ]
    best = max(runnable, key=lambda name: len(KERNEL_NEEDS[name.lower()]), default=None)
    wider = best and len(KERNEL_NEEDS[best.lower()]) > len(KERNEL_NEEDS[chosen])
    return best if wider else None


def _wrong_kernel(case: Case, better: str) -> Suspect:
    target, reference = case.target, case.reference
    forced = "OPENBLAS_CORETYPE" in target.variables
    variables = {"OPENBLAS_CORETYPE": better}
    shared = reference is None or reference.blas.kernel == target.blas.kernel
    why = "OPENBLAS_CORETYPE makes OpenBLAS use" if forced else "OpenBLAS falls back on"
    return Suspect(
        code="blas-wrong-kernel",
        summary=f"{why} its {target.blas.kernel} kernel, though this CPU can run {better}",
        subjects=("OPENBLAS_CORETYPE",),
        predicts=GEMM_BOUND,
        change=Change(
            "target",
            f"forcing the {better} kernel",
            variables,
            lambda side: (
                f"OpenBLAS reports the {better} kernel"
                if (side.snapshot.blas.kernel or "").lower() == better.lower()
                else None
            ),
        ),
        fix=shell.applying(variables, target.variable_sources),
        differs=not shared,
        alone="slowdown" if forced else "tuning",
        untimed="slowdown" if forced else "tuning",
    )


def _fewer_threads(target: Snapshot, reference: Snapshot) -> Iterator[Suspect]:
    ours, theirs = target.blas.threads, reference.blas.threads
    if not ours or not theirs or ours >= theirs or _known_slow(target.blas):
        return
    if target.openmp.threads != reference.openmp.threads and theirs == reference.openmp.threads:
        return  # the BLAS only follows OpenMP's count, which is a cause of its own
    raise_ours = THREAD_VARIABLES.get(target.blas.vendor) in target.variables
    changed, count = (target, theirs) if raise_ours else (reference, ours)
    variable = THREAD_VARIABLES.get(changed.blas.vendor)
    variables = {variable: str(count)} if variable else {}
    if changed.blas.threading != "pthreads" and changed.openmp.threads == count:
        # In old MXNet, an OpenMP BLAS takes every core unless this is spelt out.
        variables["OMP_NUM_THREADS"] = str(count)
    change = Change(
        "target" if raise_ours else "reference",
        f"running the BLAS on {wording.count(count, 'thread')}",
        variables,
        lambda side: (
            f"{wording.count(count, 'thread')} worked on a matrix product"
            if side.snapshot.blas.threads == count
            else None
        ),
    )
    yield Suspect(
        code="blas-threads",
        summary=f"The BLAS runs {wording.count(ours, 'thread')}, the reference's {theirs}",
        if_faster=f"Faster through extra BLAS threads: {theirs}, where the reference's runs {ours}",
        subjects=tuple(variables),
        predicts=GEMM_BOUND,
        change=change if variables else None,
        fix=shell.applying(
            variables if raise_ours else {"OMP_NUM_THREADS": str(theirs)}, target.variable_sources
        ),
        differs=True,
        untimed="slowdown",
    )


def detect(case: Case) -> Iterator[Suspect]:
    if case.reference:
        yield from _fewer_threads(case.target, case.reference)
    if better := _better_kernel(case):
        yield _wrong_kernel(case, better)
    if _known_slow(case.target.blas):
        yield _slow_library(case)


def search_gap(search: Search) -> Iterator[Suspect]:
    """Suspect a BLAS that is known to be slow, or is not the reference's, if products are slow."""
    case = search.case
    ours, theirs = case.target.blas, case.reference.blas if case.reference else Blas()
    other = (ours.vendor, ours.version) != (theirs.vendor, theirs.version)
    slow = search.open_gaps(GEMM_BOUND if _known_slow(ours) else ("gemm-large", "gemm-small"))
    if slow and (other or _known_slow(ours)) and (change := _preload(search)):
        yield _slow_library(case, change)


def search_gain(search: Search) -> Iterator[Suspect]:
    if _known_slow(search.sides.target.snapshot.blas) and (change := _preload(search)):
        yield _slow_library(search.case, change)


FAMILY = Family(detect=detect, search_gap=search_gap, search_gain=search_gain, cpu_only=True)
