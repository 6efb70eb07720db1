"""Records what stops a library from loading, and what loads in its place."""

from typing import Literal

from msgspec import Struct

from buildcheck.model.marks import Foreign, Public

# A foreign library's architecture, where an error gives only its word size.
BITS_32, BITS_64 = "32-bit processes", "64-bit processes"


class MissingLibrary(Struct, frozen=True):
    name: Foreign
    needed_by: Foreign | None = None
    unused_in: Foreign | None = None  # a folder that holds it, and that the loader does not search
    # Where the library is there, but too old: the copy that loads and the versions that it lacks.
    outdated: Foreign | None = None
    versions: tuple[Foreign, ...] = ()
    in_wheel: bool = False  # the installed wheel came with it


class UndefinedSymbol(Struct, frozen=True):
    name: Foreign
    needed_by: Foreign | None = None


class ForeignLibrary(Struct, frozen=True):
    """A file that this process cannot load because it was built for another processor."""

    path: Foreign
    architecture: Public | None = None
    wanted: Foreign | None = None


class Linking(Struct, frozen=True):
    missing: tuple[MissingLibrary, ...] = ()
    undefined: tuple[UndefinedSymbol, ...] = ()
    foreign: tuple[ForeignLibrary, ...] = ()
    damaged: tuple[Foreign, ...] = ()  # files that are no whole shared library
    complete: bool = False  # every dependency was followed; an error message names only the first


class Shadow(Struct, frozen=True):
    """Something is found before what the user most likely meant."""

    by: Literal["script", "MXNET_LIBRARY_PATH", "LD_LIBRARY_PATH", "older-build"]
    found: Foreign
    hidden: Foreign | None


class Instructions(Struct, frozen=True):
    """What is known about a death by SIGILL. Names are those of /proc/cpuinfo."""

    lacking: tuple[Foreign, ...] = ()  # the build is compiled for these, and the CPU lacks them
    faulting: Foreign | None = None  # the very instruction's set; "ud2" or "kill" if on purpose
    library: Foreign | None = None  # the file that holds that instruction
