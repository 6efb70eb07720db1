"""Finds illegal instructions, and gives the likely reason for a death by another signal."""

from collections.abc import Iterator
from os.path import basename, dirname

from buildcheck import wording
from buildcheck.causes import fixes, rebuilding
from buildcheck.causes.base import Case, Family, Suspect
from buildcheck.causes.rebuilding import switching
from buildcheck.facts import catalogue, instructions
from buildcheck.model.facts import Failure, Snapshot
from buildcheck.model.failures import signal_of
from buildcheck.model.linking import Instructions
from buildcheck.model.remedies import Fix, Rebuild, Remedy, doing, instead
from buildcheck.targets import shell

# It needs only SSE3. So does 1.9.1's libmxnet, but the OpenBLAS beside that one has AVX in sgemm.
WITHOUT_AVX = "mxnet==1.8.0.post0"
X86 = (None, "x86_64", "i386")  # the likeliest, where the architecture is unknown
LIKELY = {
    "SIGKILL": "Most likely the kernel ended it for want of memory; dmesg would say so.",
    "SIGBUS": "Most likely a mapped file is shorter than it claims, or /dev/shm is full.",
    "SIGSEGV": "Likely reasons: a library other than the one compiled against (see LD_PRELOAD and "
    "LD_LIBRARY_PATH), or an old OpenBLAS on a CPU that it does not know.",
    "SIGABRT": "Most likely a C++ exception escaped, or two OpenMP runtimes met.",
    "SIGFPE": "Most likely an old BLAS divided by a cache size or CPU count that it misread.",
    "SIGSYS": "Most likely a sandbox forbids a system call.",
    "SIGXCPU": "It ran past the limit on CPU time (ulimit -t).",
}


def likely_reason(failure: Failure) -> tuple[str, ...]:
    return tuple(filter(None, [LIKELY.get(signal_of(failure) or "")]))


def is_illegal(build: Snapshot, failure: Failure) -> bool:
    """Tell whether the process died on an instruction that the CPU lacks."""
    # A trap that the compiler put there on purpose raises SIGILL too, and so can `kill`.
    faulting = build.instructions and build.instructions.faulting
    deliberate = faulting in (instructions.DELIBERATE_TRAP, instructions.SENT)
    return signal_of(failure) == "SIGILL" and not deliberate


def _title(name: str) -> str:
    return name.upper().replace("_", ".")


def _older_wheel(target: Snapshot, wanted: tuple[str, ...]) -> tuple[Remedy, ...]:
    wheel = catalogue.find(WITHOUT_AVX)
    flags = wheel.build.flags if wheel else {}
    needs = {name for flag, name in instructions.COMPILED_FOR.items() if flags.get(flag)}
    if target.official_wheel == WITHOUT_AVX or needs & set(wanted):
        return ()
    if target.state("cuda") == "on" or target.architecture not in (None, "x86_64"):
        return ()
    if target.pasted and target.pasted.program:  # it does not load its library from a wheel
        return ()
    return (fixes.install_wheel(target, WITHOUT_AVX),)


def _fix_off_x86(target: Snapshot) -> Fix:
    build = "build MXNet on this machine, with no -march or -mcpu for a newer CPU"
    if target.architecture != "aarch64" or target.instructions:
        return (build,)
    check = "if `import numpy` alone dies too, its OpenBLAS misreads the CPU"
    [force] = shell.applying({"OPENBLAS_CORETYPE": "ARMV8"}, {})
    return (force.around(f"{check}: "), f"otherwise {build}")


def _fix(target: Snapshot, wanted: tuple[str, ...], library: str | None) -> Fix:
    if "OPENBLAS_CORETYPE" in target.variables and (library is None or "blas" in library):
        return shell.applying({"OPENBLAS_CORETYPE": None}, target.variable_sources)
    if library and not library.startswith("libmxnet"):
        path = target.instructions and target.instructions.library
        bundled = target.origin == "wheel" and dirname(path or "") == dirname(target.library or "?")
        wheel = _older_wheel(target, wanted) if bundled else ()
        another = f"use a {library} that was built for this CPU"
        return (*wheel, instead(another)) if wheel else (another,)
    if target.architecture not in X86:
        return _fix_off_x86(target)
    portable = "no -march=native from another machine"
    rebuild = doing(Rebuild(f"rebuild with {portable}"))
    if rebuilding.release(target) >= (1, 2):
        rebuild = fixes.rebuild(target, *switching("USE_F16C", on=False))
        rebuild = rebuild.around(after=f", and {portable}")
    if target.pasted and target.pasted.program == "Java":
        for_djl = "; for DJL, name the new library's folder in MXNET_LIBRARY_PATH"
        rebuild = rebuild.around(after=for_djl)
    wheel = _older_wheel(target, wanted)
    first, *others = [rebuild, *wheel] if target.origin == "source" else [*wheel, rebuild]
    return (first, *map(instead, others), "in a VM, pass the host's CPU model through")


def detect(case: Case) -> Iterator[Suspect]:
    target = case.target
    failures = [f for f in (target.failure, *case.failures().values()) if f]
    if not any(is_illegal(target, failure) for failure in failures):
        return
    offered = target.pasted.cpu_flags if target.pasted else ()
    known = target.instructions or Instructions(instructions.lacking(target.flags, offered))
    wanted = tuple(dict.fromkeys(filter(None, [known.faulting, *known.lacking])))
    library = basename(known.library) if known.library else None
    details = []
    if known.faulting:
        details.append(f"It died on an instruction of {_title(known.faulting)} in {library}.")
    if not wanted:
        details.append("Most likely it was built for a newer CPU; nothing shows which instruction.")
    if target.architecture is None and not wanted:
        details.append("The architecture is unknown; the fixes are for x86.")
    yield Suspect(
        code="illegal-instruction",
        summary=f"The build uses {wording.listing(map(_title, wanted))}, which this CPU lacks"
        if wanted
        else "MXNet dies of an illegal instruction",
        subjects=wanted,
        details=(*details, next(f.message for f in failures if is_illegal(target, f))),
        fix=_fix(target, wanted, library),
        untimed="blocker",
    )


FAMILY = Family(detect=detect)
