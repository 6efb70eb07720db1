"""Where two sides spend their time, by library and function, as sampling shows it."""

from typing import Literal

from msgspec import Struct

# In place of a library's file name.
GENERATED, SYSTEM, PYTHON = "[generated]", "[system]", "[python]"
NOT_A_LIBRARY = {
    SYSTEM: "the operating system",
    GENERATED: "code made at run time",
    PYTHON: "Python code",
}

VectorBits = Literal[0, 128, 256, 512]


class Hotspot(Struct, frozen=True, kw_only=True):
    """One place that holds a part of a kernel's time. Seconds are for a call or a batch."""

    kernel: str
    library: str
    function: str | None  # null where the library is stripped
    target_seconds: float
    reference_seconds: float
    share: float  # of that kernel's gap
    vector_bits: VectorBits | None = None  # of the target's hot code; 0 is scalar
    reference_vector_bits: VectorBits | None = None
    unoptimised: bool = False  # the target's hot code has the shape that -O0 gives
    operator: str | None = None  # under which it ran, where that is known
    waiting: bool = False  # at a barrier or in an idle pool, not working
    functions: tuple[str, ...] = ()  # the target's hottest here, even if the reference names none


class Share(Struct, frozen=True):
    """One place that holds a part of one side's own time."""

    library: str
    function: str | None  # null unless one named function holds most of it
    share: float
