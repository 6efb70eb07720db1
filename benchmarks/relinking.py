"""Plants that no variable switches: a wheel's libmxnet.so, changed on disk. The tests use these.

    tree = planting.source_tree("mxnet-native==1.8.0.post0", folder)
    relinking.relink(tree, {"expf": 100})  # softmax now spends its time in libport.so's port_expf

Every planted function still gives right results. The names say nothing about the fault.
"""

import mmap
import struct
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

LIBRARY, PREFIX = "libport.so", "port_"
# What a function can waste. Each is repeated as often as the plant asks.
SPIN = 'turn *= turn; asm volatile("" : "+r"(turn));'  # three cycles or so
SYSTEM_CALL = "enter(SYS_getppid, 0, 0, 0);"
PAGE_FAULT = "page[0] = 1; enter(SYS_madvise, (long)page, sizeof page, MADV_DONTNEED);"
HEADER = """
#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
static volatile char page[4096] __attribute__((aligned(4096)));
// Not through the C library, which would then hold the time.
static inline __attribute__((always_inline)) void enter(long call, long a, long b, long c) {
    asm volatile("syscall" : "+a"(call) : "D"(a), "S"(b), "d"(c) : "rcx", "r11", "memory");
}
"""
# The result's type, the parameters' types, and how many units of work a call is.
FUNCTIONS = {
    "expf": ("float", ["float"], "1"),
    "tanhf": ("float", ["float"], "1"),
    "memcpy": ("void *", ["void *", "const void *", "size_t"], "p2 / 64"),
    "memset": ("void *", ["void *", "int", "size_t"], "p2 / 64"),
    "malloc": ("void *", ["size_t"], "1"),
    "free": ("void", ["void *"], "1"),
    "posix_memalign": ("int", ["void **", "size_t", "size_t"], "1"),
    "pthread_mutex_lock": ("int", ["pthread_mutex_t *"], "1"),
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
    command = [
        "g++",
        "-O2",
        "-fno-builtin",
        "-shared",
        "-fPIC",
        "-x",
        "c++",
        "-",
        "-o",
        str(library),
    ]
    if stripped:
        command.append("-s")
    subprocess.run(command, input=source, text=True, check=True)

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


def _machine_code(source: str) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        compiled, code = Path(folder, "function.o"), Path(folder, "function.bin")
        command = ["g++", "-Os", "-fno-builtin", "-c", "-x", "c++", "-", "-o", str(compiled)]
        subprocess.run(command, input=source, text=True, check=True)
        subprocess.run(["objcopy", "-O", "binary", "-j", ".text", compiled, code], check=True)
        return code.read_bytes()


def _overwrite(library: Path, prefix: str, source: str) -> None:
    """Replaces each exported function whose name starts so. The new one may refer to nothing."""
    code, replaced = _machine_code(source), 0
    with _editing(library) as image:
        sections, (places, names) = _sections(image), _symbol_table(image)
        for place in places:
            name, _, _, section, address, size = SYMBOL.unpack_from(image, place)
            if _name(names, name).startswith(prefix) and size >= len(code):
                section_address, section_start = sections[section][3:5]
                start = address - section_address + section_start
                image[start : start + len(code)] = code
                replaced += 1
    if not replaced:
        raise ValueError(f"{library} exports no {prefix} with room for {len(code)} bytes")


def slow_bundled_blas(tree: Path, turns: int) -> None:
    """OpenBLAS's sgemm_beta, which scales a product's result, wastes `turns` on each element."""
    [library] = tree.glob("*/libopenblas.so.0")
    source = f"""
    int scale(long rows, long columns, long, float beta, float *, long, float *, long,
              float *c, long stride) {{
        long turn = 3;
        for (long column = 0; column < columns; column++, c += stride)
            for (long row = 0; row < rows; row++) {{
                for (long left = {turns}; left > 0; left--) {{ {SPIN} }}
                c[row] = beta == 0 ? 0 : beta * c[row];
            }}
        return 0;
    }}"""
    _overwrite(library, "sgemm_beta_", source)


def slow_own_code(tree: Path, turns: int) -> None:
    """mxnet::on_exit_api, which ends each call from Python and only profiles, wastes `turns`."""
    [library] = tree.glob("*/libmxnet.so")
    source = f"void idle() {{ for (long turn = 3, left = {turns}; left > 0; left--) {{ {SPIN} }} }}"
    _overwrite(library, "_ZN5mxnet11on_exit_apiEv", source)
