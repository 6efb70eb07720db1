"""Records where sampling found two sides' time, by library and function."""

from typing import Literal

from msgspec import Struct

from buildcheck.model.marks import Code, Foreign, FunctionName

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

    kernel: Code
    library: Foreign
    function: FunctionName | None  # null where the library is stripped
    target_seconds: float
    reference_seconds: float
    share: float  # of that kernel's gap
    vector_bits: VectorBits | None = None  # of the target's hot code; 0 is scalar
    reference_vector_bits: VectorBits | None = None
    unoptimised: bool = False  # the target's hot code has the shape that -O0 gives
    operator: Foreign | None = None  # under which it ran, where that is known
    waiting: bool = False  # at a barrier or in an idle pool, not working
    functions: tuple[Foreign, ...] = ()  # the target's hottest, even if the reference names none


class Share(Struct, frozen=True):
    """One place that holds a part of one side's own time."""

    library: Foreign
    function: Foreign | None  # null unless one named function holds most of it
    share: float
