"""Everything that is read off a library's file: headers, marker strings, code and GPU images."""
import contextlib

from ..core import files
from ..core.protocol import encoded, text
from . import elf, fatbin

MYPY = False
if MYPY:
    from typing import Any, Dict, List, Optional

SAMPLED_FUNCTIONS, OPENING_BYTES = 400, 40
PC_RELATIVE_TABLE = b"\x01\x1b\x03\x3b"  # the one .eh_frame_hdr encoding that linkers write


def function_openings(library):
    # type: (elf.Elf) -> List[str]
    """The first bytes of an even sample of functions. Stripping keeps the table that lists them."""
    try:
        address, offset = library.special[elf.PT_GNU_EH_FRAME]
        if library.read(offset, 4) != PC_RELATIVE_TABLE:
            return []
        count = library.unpack("I", offset + 8)[0]
        starts = [address + library.unpack("i", offset + 12 + 8 * index)[0]
                  for index in range(0, count, max(1, count // SAMPLED_FUNCTIONS))]
        return [encoded(library.read(library.offset_of(start), OPENING_BYTES)) for start in starts]
    except (elf.Unreadable, KeyError):
        return []


def gpu_images(library, sections):
    # type: (elf.Elf, Dict[str, Any]) -> Optional[List[Dict[str, Any]]]
    try:
        return fatbin.describe(library, *sections[".nv_fatbin"])
    except (elf.Unreadable, ValueError, KeyError):
        return None


def describe(path, needles, symbols):
    # type: (str, List[str], List[str]) -> Optional[Dict[str, Any]]
    """None if the file is not a whole shared library."""
    try:
        with contextlib.closing(elf.Elf(path)) as library:
            sections = library.sections()
            comment = sections.get(".comment", (0, 0))
            constants = sections.get(".rodata", (0, library.size))
            names = files.scan(path, library.names[0], library.names[1], symbols)
            return {
                "path": text(path),
                "size": library.size,
                "architecture": library.architecture,
                "needed": [text(name) for name in library.strings(elf.DT_NEEDED)],
                "image_size": max(segment[0] + segment[3] for segment in library.segments),
                "strings": files.scan(path, constants[0], constants[1], needles),
                "symbols": [name for name in symbols if names[name]],
                "comment": text(library.read(comment[0], min(comment[1], 4096))),
                "openings": function_openings(library) if sections else [],
                "gpu_images": gpu_images(library, sections),
            }
    except elf.Unreadable:
        return None
