"""Reports extra time that samples place in a library or in MXNet, with no more exact cause."""

from collections.abc import Iterator, Sequence
from os.path import basename, dirname

from buildcheck import wording
from buildcheck.causes import fixes, rebuilding
from buildcheck.causes.base import Case, Change, Family, Search, Suspect
from buildcheck.causes.rebuilding import Edit, release
from buildcheck.facts import symbols
from buildcheck.model import kernels
from buildcheck.model.causes import cause, every_cause
from buildcheck.model.hotspots import GENERATED, NOT_A_LIBRARY, PYTHON, SYSTEM
from buildcheck.model.remedies import Fix, as_remedy, instead
from buildcheck.profiles.native import BLAS, IN_KERNEL, OPENMP, OWN, WAITS
from buildcheck.profiles.places import Place
from buildcheck.targets import shell
from buildcheck.targets.observe import Side

WORTH_SWAPPING = 0.25  # of some kernel's gap
PLACES_NAMED = 3
C_LIBRARY = ("libc.", "libc-", "libpthread")  # it enters the system only for its callers
RELEASE = Edit({"DEBUG": "0"}, "no -O option in ADD_CFLAGS"), Edit({"CMAKE_BUILD_TYPE": "Release"})
COMPILER = ("debug-build", "compile-flags")
INLINED = ("libm", "libstdc++")  # an optimising compiler spares many calls, such as to sqrtf
DIVIDE_INDICES = kernels.named("transpose", "broadcast", "reduction")
# For places that are not files: the summary, and the advice.
NOT_FILES = {
    IN_KERNEL: (
        "The operating system takes longer, in page faults and system calls",
        "compare the two sides' allocator, MALLOC_* variables and container limits",
    ),
    WAITS["sleep"]: ("It spends longer asleep", "remove the sleep, or whatever calls it"),
    WAITS["input"]: (
        "It waits longer for input",
        "compare where the two sides read their data from: the disk, a mount or the network",
    ),
    WAITS["thread"]: (
        "Its threads wait longer for each other",
        "compare the two sides' thread counts, and the cores that each may use",
    ),
    OPENMP: (
        "Its threads wait longer at barriers and in idle pools",
        "run no more threads than there are free cores, or try OMP_WAIT_POLICY=passive",
    ),
    PYTHON: (
        "It spends longer in Python",
        "compare the two sides' Python, and their copies of MXNet's Python package",
    ),
    GENERATED: (
        "It spends longer in code that is generated at run time, as MKLDNN's is",
        "compare what MKLDNN_VERBOSE=1 prints on the two sides",
    ),
}


def _entered(place: Place) -> Iterator[str]:
    """Say what the samples show of why the system was busy, or the process asleep."""
    if place.symbol and place.path and not basename(place.path).startswith(C_LIBRARY):
        caller = f"{symbols.shortened(place.symbol)} in {basename(place.path)}"
        yield f"Most of it seems to come from {caller}."
    ours, theirs = place.faults
    if place.part == IN_KERNEL and ours >= 2 * theirs + 10:
        title = kernels.title(place.hotspot.kernel)
        yield f"In {title} it takes about {ours:,.0f} page faults, and the reference {theirs:,.0f}."


def described(places: Sequence[Place]) -> tuple[str, ...]:
    """Give details that the hot spots omit. `places` are most telling first, here and below."""
    if not places:
        return ()
    spot, lines = places[0].hotspot, []
    if places[0].after_changes:
        lines.append(
            f"With the proven changes in place, {spot.function or spot.library} holds "
            f"{spot.share:.0%} of what is left of the gap on {kernels.title(spot.kernel)}."
        )
    if spot.library == SYSTEM:
        lines += _entered(places[0])
    return tuple(lines)


def title(place: Place) -> str:
    spot = place.hotspot
    if spot.library == SYSTEM:
        return place.part
    if spot.waiting:
        return "threads that wait for each other"
    if spot.function:
        return f"{spot.function} of {spot.library}"
    return NOT_A_LIBRARY.get(spot.library, spot.library)


def in_another_file(place: Place) -> bool:
    """Tell whether it lies in a library that the reference lacks, or has another build of."""
    is_file = place.hotspot.library not in (SYSTEM, PYTHON, GENERATED)
    return is_file and place.part != OWN and not place.same_file


def of_an_operator(places: Sequence[Place]) -> tuple[str, ...]:
    """Say what the samples show of a gap that one operator holds."""
    named = [p for p in places[:PLACES_NAMED] if p.hotspot.function or in_another_file(p)]
    if not named:
        return ("No experiment showed why.", *described(places))
    parts = wording.listing(f"{title(place)} ({place.hotspot.share:.0%})" for place in named)
    said = [f"The samples put the extra time in {parts}."]
    own = [p.hotspot.library for p in named if in_another_file(p) and not p.counterparts]
    if own:
        said.append(f"The reference spends no time in {wording.listing(dict.fromkeys(own))}.")
    return (*said, *described(places))


def _functions(places: Sequence[Place]) -> list[str]:
    """Name the functions of the first few places, or the kind of system time."""
    if places[0].hotspot.library == SYSTEM:
        return [places[0].part]
    named = (
        place.hotspot.function or (place.symbol and symbols.shortened(place.symbol))
        for place in places[:PLACES_NAMED]
    )
    return list(dict.fromkeys(filter(None, named)))


def _build_fix(case: Case) -> Fix:
    """Say how to fix a difference that lies inside libmxnet."""
    target, reference = case.target, case.reference
    assert reference
    switch = as_remedy("use the reference's build")
    if reference.official_wheel:
        switch = fixes.install_wheel(target, reference.official_wheel)
    if rebuilding.is_prebuilt(target):
        return (switch,)
    if release(target) != release(reference):
        return (f"build the reference's version, {reference.version}", instead(switch))
    rebuild = fixes.rebuild(target, *RELEASE)
    return (rebuild.around("with the reference's compiler and options: "), instead(switch))


def _library_fix(case: Case, place: Place) -> Fix:
    target, name = case.target, place.hotspot.library
    preloaded = (target.variables.get("LD_PRELOAD") or "").replace(":", " ").split()
    if entry := next((e for e in preloaded if name.startswith(basename(e))), None):
        return (f"remove {entry} from LD_PRELOAD",)
    if place.same_file or place.path == target.library:
        return _build_fix(case)
    if target.origin == "wheel" and dirname(place.path or "") == dirname(target.library or ""):
        return _build_fix(case)
    if place.hotspot.unoptimised:
        return (f"rebuild {name} with -O2 or -O3, or install a release build of it",)
    if place.counterparts:
        theirs = basename(place.counterparts[0])
        if rebuilding.is_prebuilt(target):
            return (f"install the {theirs} that the reference uses",)
        make, cmake = Edit({"ADD_LDFLAGS": "-LFOLDER"}), Edit({"CMAKE_LIBRARY_PATH": "FOLDER"})
        rebuild = fixes.rebuild(target, make, cmake)
        return (rebuild.around(f"put a {theirs} like the reference's in a FOLDER; "),)
    make = Edit(words=f"no {name} in ADD_LDFLAGS")
    cmake = Edit(words=f"no {name} in CMAKE_SHARED_LINKER_FLAGS")
    rebuild = fixes.rebuild(target, make, cmake).around("or, if MXNet can do without it: ")
    return (f"install a faster build of {name}", rebuild)


def library_slower(case: Case, places: Sequence[Place], change: Change | None = None) -> Suspect:
    first, details = places[0], list(described(places))
    library, functions = first.hotspot.library, _functions(places)
    if first.part in NOT_FILES:
        summary, advice = NOT_FILES[first.part]
        fix: Fix = (advice,)
    else:
        summary = f"The extra time is in {library}"
        if functions:
            summary += f", in {wording.listing(functions)}"
        fix = _library_fix(case, first)
        if first.same_file and not change and first.path != case.target.library:
            details.append("The reference's file seems the same, so MXNet may call it more.")
    if change:
        [preload] = shell.applying(change.variables, case.target.variable_sources)
        fix = (*fix, preload.around("or, with no rebuild: "))
    return Suspect(
        code="library-slower",
        summary=summary,
        subjects=(library, *functions),
        details=tuple(details),
        fix=fix,
        predicts=tuple(dict.fromkeys(place.hotspot.kernel for place in places)),
        change=change,
        differs=True,
    )


def code_slower(case: Case, places: Sequence[Place], without_operator: str | None) -> Suspect:
    functions = _functions(places)
    operators = list(dict.fromkeys(filter(None, (place.hotspot.operator for place in places))))
    summary = "The extra time is in MXNet's own code"
    if functions:
        summary += f", in {wording.listing(functions)}"
    elif operators:
        summary += f", under {wording.listing(operators, 3)}"
    overlap = f"The hot spots include {without_operator}. This share leaves it out."
    return Suspect(
        code="code-slower",
        summary=summary,
        subjects=tuple(functions or operators or [places[0].hotspot.library]),
        details=(overlap, *described(places)) if without_operator else described(places),
        fix=_build_fix(case),
    )


def _shown_by_hot_code(case: Case, places: Sequence[Place]) -> Suspect | None:
    """Infer from the sampled instructions that libmxnet was unoptimised or not vectorised."""
    assert case.reference
    spots = [place.hotspot for place in places]
    scalar = [s for s in spots if s.vector_bits == 0 and s.reference_vector_bits]
    if sum(s.share for s in spots if s.unoptimised) > sum(s.share for s in spots) / 2:
        code, subject, summary = "debug-build", "debug", "Compiled without optimisation"
    elif case.target.official_wheel or release(case.target) != release(case.reference):
        return None  # the source may differ, and the flags are not the user's
    elif any(spot.share >= 0.5 for spot in scalar):
        code, subject = "compile-flags", "no vectorisation"
        summary = "Compiled without the vector loops that the reference has, as at -Os, -O1 or -O2"
    else:
        return None
    fix = (fixes.rebuild(case.target, *RELEASE),)
    return Suspect(code=code, summary=summary, subjects=(subject,), fix=fix, needs_rebuild=True)


def possible_owners(
    case: Case, suspects: Sequence[Suspect], places: Sequence[Place]
) -> list[Suspect]:
    """List the suspects that could explain a place, in the order in which they may claim one."""
    found = {s.code: s for s in suspects if s.differs and cause(s.code).lies_in}
    own = [place for place in places if place.part == OWN]
    if not found.keys() & COMPILER and (shown := _shown_by_hot_code(case, own)):
        found[shown.code] = shown
    return [found[code] for code in dict.fromkeys([*COMPILER, *every_cause()]) if code in found]


def fits(suspect: Suspect, place: Place, case: Case, by_pattern: bool) -> bool:
    """Tell whether the suspect would put time here. `by_pattern`: the slow kernels point to it."""
    spot = place.hotspot
    if suspect.code in COMPILER and place.part in INLINED and place.same_file:
        return True
    if place.part not in cause(suspect.code).lies_in:
        return False
    if suspect.code in COMPILER:
        return True
    if spot.kernel == kernels.WORKLOAD:
        predicted = case.mix.gap_in(suspect.predicts) >= 0.5
    else:
        predicted = spot.kernel in suspect.predicts
    if suspect.code == "int64-indexing" and spot.kernel in DIVIDE_INDICES:
        return True
    if suspect.code == "isa-unused":
        return spot.vector_bits == 128 and (spot.reference_vector_bits or 0) > 128
    return predicted and (by_pattern or suspect.untimed == "slowdown")


def _donor(search: Search, place: Place) -> str | None:
    """Find the reference's library that does this place's work, if just one can be preloaded."""
    assert search.sides.reference and search.samples
    paths = list(place.counterparts)
    if place.part == BLAS:
        paths = [path for path in paths if path == search.sides.reference.snapshot.blas.library]
    elif not paths and place.symbol:
        paths = search.samples.exporters(place.hotspot.kernel, place.symbol)
    # LD_PRELOAD splits on spaces and colons.
    usable = [p for p in paths if p != place.path and not any(mark in p for mark in " :")]
    return usable[0] if len(usable) == 1 else None


def _swap(search: Search, place: Place) -> Change | None:
    spot, path, donor = place.hotspot, place.path, _donor(search, place)
    if not donor or not path:
        return None
    samples = search.samples
    assert samples
    before = samples.share_in_file(search.sides.target, spot.kernel, path)

    def confirm(side: Side) -> str | None:
        after = samples.share_in_file(side, spot.kernel, path)
        if before is None or after is None or after > before / 4:
            return None
        return f"the samples in its own {spot.library} fell from {before:.0%} to {after:.0%}"

    preloads = [donor, search.sides.target.launch.environ.get("LD_PRELOAD")]
    variables = {"LD_PRELOAD": " ".join(filter(None, preloads))}
    return Change("target", f"preloading the other side's {basename(donor)}", variables, confirm)


def search_gap(search: Search) -> Iterator[Suspect]:
    """Try the reference's library in place of each one that holds much of the gap."""
    if not search.sides.one_file_system:
        return
    done = {OWN, *NOT_FILES}
    if "blas-slow" in search.notes.tried:
        done.add(BLAS)
    while places := [place for place in search.places() if place.part not in done]:
        part = places[0].part
        done.add(part)
        its = [p for p in places if p.part == part and p.hotspot.share >= WORTH_SWAPPING]
        in_libmxnet = places[0].path == search.sides.target.snapshot.library
        if its and not in_libmxnet and (change := _swap(search, its[0])):
            yield library_slower(search.case, its, change)


FAMILY = Family(search_gap=search_gap, cpu_only=True)
