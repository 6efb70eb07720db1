"""Which instruction sets a build wants and its processor lacks."""

from collections.abc import Collection, Mapping

from buildcheck.facts.survey import Illegal
from buildcheck.model.linking import Instructions

COMPILED_FOR = {
    "CPU_SSE3": "sse3",
    "CPU_SSE4_1": "sse4_1",
    "CPU_SSE4_2": "sse4_2",
    "CPU_SSE4A": "sse4a",
    "CPU_AVX": "avx",
    "CPU_AVX2": "avx2",
    "F16C": "f16c",
}
DELIBERATE_TRAP, SENT = "ud2", "kill"


def lacking(flags: Mapping[str, bool], offered: Collection[str]) -> tuple[str, ...]:
    if not offered:
        return ()
    known = set(offered)
    if "pni" in known:  # as /proc/cpuinfo calls it
        known.add("sse3")
    return tuple(
        name for flag, name in COMPILED_FOR.items() if flags.get(flag) and name not in known
    )


def _instruction_set(code: bytes) -> str | None:
    try:
        import iced_x86
    except ImportError:  # it is published for x86 alone
        return None
    instruction = iced_x86.Decoder(64, code).decode()
    if instruction.mnemonic == iced_x86.Mnemonic.UD2:
        return DELIBERATE_TRAP
    names = {number: name.lower() for name, number in vars(iced_x86.CpuidFeature).items()
             if name.isupper()}  # fmt: skip
    sets = [names[number] for number in instruction.cpuid_features()] if instruction else []
    # The first processors' sets are no news: the signal then had another cause.
    return next((name for name in reversed(sets) if not name.startswith(("intel", "x64"))), None)


def describe(illegal: Illegal, flags: Mapping[str, bool]) -> Instructions:
    if illegal.code == b"":
        return Instructions((), SENT)
    faulting = _instruction_set(illegal.code) if illegal.code and illegal.offered else None
    if faulting in (illegal.offered or ()):
        faulting = None
    return Instructions(
        lacking(flags, illegal.offered or ()), faulting, illegal.library if faulting else None
    )
