"""Finds 64-bit indexing, unused instruction sets, and build options that took no effect."""

from collections.abc import Iterator
from os.path import basename

from buildcheck import wording
from buildcheck.causes import fixes, rebuilding
from buildcheck.causes.base import NATIVE_LOOPS, Case, Family, Suspect
from buildcheck.causes.rebuilding import Edit, switching
from buildcheck.model import kernels
from buildcheck.model.facts import FEATURE_TITLES

NATIVE = "-march=native"
OWN_LOOPS = (*NATIVE_LOOPS, *kernels.named("layer", "network", "conv", "rnn"))


def _unused_instructions(case: Case) -> Iterator[Suspect]:
    target, host = case.target, case.target.host or case.target.pasted
    unused = [
        name
        for name in ("avx", "avx2")
        if host and name in host.cpu_flags and target.state(name) == "off"
    ]
    if not unused:
        return
    differs = any(case.lacks(name) for name in unused)
    alike = case.reference is not None and all(case.reference.state(n) == "off" for n in unused)
    names = wording.listing(FEATURE_TITLES[name] for name in unused)
    # Before 1.5, MXNet overwrites the C++ flags with the C flags.
    flags = "CMAKE_CXX_FLAGS" if rebuilding.release(target) >= (1, 5) else "CMAKE_C_FLAGS"
    rebuild = fixes.rebuild(target, Edit({"ADD_CFLAGS": NATIVE}), Edit({flags: NATIVE}))
    yield Suspect(
        code="isa-unused",
        summary=f"MXNet's own loops do not use this CPU's {names}"
        + ("; nor do the reference's" if alike else ""),
        subjects=tuple(unused),
        details=("MKLDNN and the BLAS choose their instructions at run time, whatever the build.",),
        predicts=OWN_LOOPS,
        fix=(rebuild,) if differs else (),
        differs=differs,
        untimed="note",
        needs_rebuild=True,
    )


def detect(case: Case) -> Iterator[Suspect]:
    target, reference = case.target, case.reference
    if reference and target.state("int64") == "on" and reference.state("int64") == "off":
        narrow = fixes.rebuild(target, *switching("USE_INT64_TENSOR_SIZE", on=False))
        yield Suspect(
            code="int64-indexing",
            summary="Indexes arrays with 64 bits, where the reference uses 32",
            subjects=("int64",),
            predicts=OWN_LOOPS,
            fix=(narrow.around("unless an array holds over 2^31 elements: "),)
            if rebuilding.release(target) >= (1, 5)
            else ("upgrade: MXNet 1.5 went back to 32 bits by default",),
            differs=True,
            untimed="note",
            needs_rebuild=True,
        )
    yield from _unused_instructions(case)
    if target.contradicted_options:
        options = wording.listing(target.contradicted_options)
        yield Suspect(
            code="build-file-differs",
            summary=f"{basename(target.build_file or 'The build file')} sets {options}, "
            "but the library was not built so",
            subjects=target.contradicted_options,
            fix=("if you meant these options, rebuild from clean and read the configure output",),
            untimed="note",
        )


FAMILY = Family(detect=detect, cpu_only=True)
