"""Plants that no variable switches: a wheel's libmxnet.so, changed on disk. The tests use these.

    tree = planting.source_tree("mxnet-native==1.8.0.post0", folder)
    relinking.relink(tree, {"expf": 100})  # softmax now spends its time in libport.so's port_expf

Every planted function still gives right results. The names say nothing about the fault.
"""

import mmap
import struct
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

LIBRARY, PREFIX = "libport.so", "port_"
# What a function can waste. Each is repeated as often as the plant asks.
SPIN = 'turn *= turn; asm volatile("" : "+r"(turn));'  # three cycles or so
SYSTEM_CALL = "syscall(SYS_getppid);"
PAGE_FAULT = "page[0] = 1; madvise((void *)page, sizeof page, MADV_DONTNEED);"
HEADER = """
#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>
static volatile char page[4096] __attribute__((aligned(4096)));
"""
# The result's type, the parameters' types, and how many units of work a call is.
FUNCTIONS = {
    "expf": ("float", ["float"], "1"),
    "logf": ("float", ["float"], "1"),
    "tanhf": ("float", ["float"], "1"),
    "memcpy": ("void *", ["void *", "const void *", "size_t"], "p2 / 64"),
    "memmove": ("void *", ["void *", "const void *", "size_t"], "p2 / 64"),
    "memset": ("void *", ["void *", "int", "size_t"], "p2 / 64"),
    "malloc": ("void *", ["size_t"], "1"),
    "free": ("void", ["void *"], "1"),
    "posix_memalign": ("int", ["void **", "size_t", "size_t"], "1"),
    "pthread_mutex_lock": ("int", ["pthread_mutex_t *"], "1"),
    "pthread_mutex_unlock": ("int", ["pthread_mutex_t *"], "1"),
    "getenv": ("char *", ["const char *"], "1"),
}
SECTION, SYMBOL = struct.Struct("<IIQQQQIIQQ"), struct.Struct("<IBBHQQ")
DYNAMIC_SYMBOLS = 11  # the section's type


def _source(name: str, turns: int, waste: str, stripped: bool) -> str:
    result, types, units = FUNCTIONS[name]
    names = [f"p{number}" for number in range(len(types))]
    parameters = ", ".join(map(" ".join, zip(types, names, strict=True)))
    # Stripping spares the exported names, so the time must be spent outside those functions.
    placement = "noinline" if stripped else "always_inline"
    return f"""
    static inline __attribute__(({placement})) void before_{name}(long left) {{
        for (long turn = 3; left > 0; left--) {{ {waste} }}
    }}
    extern "C" {result} {PREFIX}{name}({parameters}) {{
        before_{name}({turns} * ({units}));
        return {name}({", ".join(names)});
    }}"""


@contextmanager
def _editing(library: Path) -> Iterator[mmap.mmap]:
    with library.open("r+b") as file, mmap.mmap(file.fileno(), 0) as image:
        yield image


def _sections(image: mmap.mmap) -> list[tuple[int, ...]]:
    (start,), (count,) = struct.unpack_from("<Q", image, 40), struct.unpack_from("<H", image, 60)
    return [SECTION.unpack_from(image, start + number * SECTION.size) for number in range(count)]


def _symbol_table(image: mmap.mmap) -> tuple[range, bytes]:
    """Where each dynamic symbol is in the file, and the block of their names."""
    sections = _sections(image)
    [(start, size, link)] = [section[4:7] for section in sections if section[1] == DYNAMIC_SYMBOLS]
    names_start, names_size = sections[link][4:6]
    return range(start, start + size, SYMBOL.size), image[names_start : names_start + names_size]


def _name(names: bytes, offset: int) -> str:
    return names[offset : names.index(b"\0", offset)].decode()


def _patchelf(library: Path, options: Mapping[str, list[str]]) -> None:
    words = [word for flag, values in options.items() for value in values for word in (flag, value)]
    subprocess.run(["patchelf", *words, library], check=True)


def relink(tree: Path, turns: Mapping[str, int], waste: str = SPIN, stripped: bool = False) -> Path:
    """Makes a source tree take these C functions from a slower library, and gives that library.

    A function wastes `turns` a call, or for each 64 bytes if it fills or copies memory. In a
    stripped library, that happens in code which has no name.
    """
    [mxnet] = tree.glob("*/libmxnet.so")
    library = mxnet.with_name(LIBRARY)
    source = HEADER + "".join(
        _source(name, count, waste, stripped) for name, count in turns.items()
    )
    command = ["g++", "-O2", "-fno-builtin", "-shared", "-fPIC", "-x", "c++", "-", "-o", library]
    subprocess.run([*command, *(["-s"] if stripped else [])], input=source, text=True, check=True)

    # Debian's patchelf cannot rename a symbol. But the name of a library that was needed for a
    # moment stays among the strings, and a symbol can be pointed at it.
    renamed = [PREFIX + name for name in turns]
    _patchelf(mxnet, {"--clear-symbol-version": list(turns), "--add-needed": [LIBRARY, *renamed]})
    _patchelf(mxnet, {"--remove-needed": renamed})
    missing = set(turns)
    with _editing(mxnet) as image:
        places, names = _symbol_table(image)
        for place in places:
            name = _name(names, SYMBOL.unpack_from(image, place)[0])
            if name in turns:
                struct.pack_into("<I", image, place, names.index(f"{PREFIX}{name}\0".encode()))
                missing.remove(name)
    if missing:
        raise ValueError(f"{mxnet} does not import {sorted(missing)}")
    return library
