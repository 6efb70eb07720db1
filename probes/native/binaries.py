"""Reads a library's file: its headers, marker strings, code and GPU images."""
import contextlib
import re

from ..core import files
from ..core.hints import Any, Dict, List, Optional, Tuple
from ..core.protocol import encoded, text
from . import elf, fatbin

SAMPLED_FUNCTIONS, OPENING_BYTES = 400, 40
PC_RELATIVE_TABLE = b"\x01\x1b\x03\x3b"  # the one .eh_frame_hdr encoding that linkers write
HOOK = re.compile(r"__(hw)?[amt]san_init|__ubsan_handle_|__gcov_init|_?mcount$|__gnu_mcount"
                  r"|__fentry__|__cyg_profile_func_enter|_ZNK11__gnu_debug"
                  r"|_ZSt21__glibcxx_assert_fail")
FIRST_SYMBOLS = 5000  # linkers put the imports first
PRODUCER_BYTES, MOST_PRODUCERS = 4 << 20, 8


def sampled_functions(library):
    # type: (elf.Elf) -> List[Tuple[int, bytes]]
    """Sample the functions' addresses and first bytes, from a table that stripping keeps."""
    try:
        address, offset = library.special[elf.PT_GNU_EH_FRAME]
        if library.read(offset, 4) != PC_RELATIVE_TABLE:
            return []
        count = library.unpack("I", offset + 8)[0]
        starts = [address + library.unpack("i", offset + 12 + 8 * index)[0]
                  for index in range(0, count, max(1, count // SAMPLED_FUNCTIONS))]
        return [(start, library.read(library.offset_of(start), OPENING_BYTES)) for start in starts]
    except (elf.Unreadable, KeyError):
        return []


def hooks(library, sections):
    # type: (elf.Elf, Dict[str, Any]) -> Optional[List[str]]
    """List the imports that only instrumented code has."""
    layout, size = ("IBxH", 24) if library.wide else ("I8xBxH", 16)
    try:
        start, length = sections[".dynsym"]
        rows = [library.unpack(layout, start + size * index)
                for index in range(min(length // size, FIRST_SYMBOLS))]
        names = [library.string(library.names[0] + name) for name, info, section in rows
                 if not section and info >> 4 != elf.STB_WEAK]
    except (elf.Unreadable, KeyError):
        return None
    return sorted(text(name) for name in names if HOOK.match(name))


def producers(library, sections):
    # type: (elf.Elf, Dict[str, Any]) -> List[str]
    """List the -O and -f flags that GCC recorded for the first C++ files."""
    # Debug information that is smaller than the code is a dependency's.
    whole = sections.get(".debug_info", (0, 0))[1] > sections.get(".text", (0, 0))[1]
    start, length = sections.get(".debug_str" if whole else ".GCC.command.line", (0, 0))
    lines = re.findall(b"GNU C[+][+][ -~]{1,4000}\0",
                       library.read(start, min(length, PRODUCER_BYTES)))
    # Flags that hold a path stay on the machine.
    kept = [re.findall(r"(?<= )-(?:O|f|pg)[\w=,-]*(?=[ \0])", text(line)) for line in lines]
    return sorted(set(" ".join(flags) for flags in kept))[:MOST_PRODUCERS]


def gpu_images(library, sections):
    # type: (elf.Elf, Dict[str, Any]) -> Optional[List[Dict[str, Any]]]
    try:
        return fatbin.describe(library, *sections[".nv_fatbin"])
    except (elf.Unreadable, ValueError, KeyError):
        return None


def describe(path, needles, symbols):
    # type: (str, List[str], List[str]) -> Optional[Dict[str, Any]]
    """Describe a file, or return None if it is not a whole shared library."""
    try:
        with contextlib.closing(elf.Elf(path)) as library:
            sections = library.sections()
            comment = sections.get(".comment", (0, 0))
            constants = sections.get(".rodata", (0, library.size))
            names = files.scan(path, library.names[0], library.names[1], symbols)
            functions = sampled_functions(library) if sections else []
            return {
                "path": text(path),
                "size": library.size,
                "architecture": library.architecture,
                "needed": [text(name) for name in library.strings(elf.DT_NEEDED)],
                "image_size": max(segment[0] + segment[3] for segment in library.segments),
                "strings": files.scan(path, constants[0], constants[1], needles),
                "symbols": [name for name in symbols if names[name]],
                "comment": text(library.read(comment[0], min(comment[1], 4096))),
                "openings": [encoded(code) for _, code in functions],
                "misalignments": [address % 16 for address, _ in functions],
                "hooks": hooks(library, sections),
                "producers": producers(library, sections),
                "gpu_images": gpu_images(library, sections),
            }
    except elf.Unreadable:
        return None
