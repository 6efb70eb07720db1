"""Reads a shared library on the examined machine, fetching only the parts that matter."""

import io
import struct
from dataclasses import dataclass
from functools import lru_cache
from itertools import takewhile
from typing import Any

from elftools.common.exceptions import ELFError
from elftools.common.utils import parse_cstring_from_stream, struct_parse
from elftools.elf.elffile import ELFFile

from buildcheck.targets.machine import Machine

ARCHITECTURES = {"EM_X86_64": "x86_64", "EM_AARCH64": "aarch64", "EM_ARM": "arm", "EM_386": "i386"}
UNREADABLE = (ELFError, OSError, ValueError, OverflowError, KeyError, IndexError, AssertionError,
              struct.error, TypeError, AttributeError, StopIteration)  # fmt: skip
SAMPLED_FUNCTIONS = 400
MAX_DYNAMIC_ENTRIES = 2000
PC_RELATIVE_TABLE = b"\x01\x1b\x03\x3b"  # the one .eh_frame_hdr encoding that linkers write

Span = tuple[int, int]  # offset and length in the file
Segments = tuple[tuple[int, int, int], ...]  # address, offset, length


@dataclass(frozen=True)
class Library:
    path: str
    size: int
    architecture: str
    needed: tuple[str, ...]
    symbol_names: Span
    sections: dict[str, Span]
    image_size: int
    segments: Segments
    unwind_table: tuple[int, int] | None  # address, offset


def _offset_of(address: int, segments: Segments) -> int:
    for start, offset, length in segments:
        if start <= address < start + length:
            return offset + address - start
    raise ValueError("the address lies in no segment")


class _RemoteFile(io.RawIOBase):
    def __init__(self, machine: Machine, path: str, size: int) -> None:
        self._machine, self._path, self._size, self._position = machine, path, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        [data] = self._machine.read(self._path, [(self._position, len(buffer))])
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)


def _sections(elf: ELFFile, size: int) -> dict[str, Span]:
    """Empty for a packed library, whose section headers are garbage."""
    try:
        found = {s.name: (s["sh_offset"], s["sh_size"]) for s in elf.iter_sections()}
    except UNREADABLE:
        return {}
    inside = {name: span for name, span in found.items() if sum(span) <= size}
    return inside if ".rodata" in inside else {}


def _parse(machine: Machine, path: str, size: int) -> Library:
    stream = io.BufferedReader(_RemoteFile(machine, path, size), 16384)
    elf = ELFFile(stream)
    # pyelftools' own segment objects consult the section headers; the loader needs none.
    headers = [
        struct_parse(elf.structs.Elf_Phdr, stream, elf["e_phoff"] + index * elf["e_phentsize"])
        for index in range(elf["e_phnum"])
    ]
    loaded = [header for header in headers if header.p_type == "PT_LOAD"]
    segments = tuple((header.p_vaddr, header.p_offset, header.p_filesz) for header in loaded)
    if any(offset + length > size for _, offset, length in segments):
        raise ValueError("the file is cut short")
    by_type = {header.p_type: header for header in headers}
    stream.seek(by_type["PT_DYNAMIC"].p_offset)
    entries = (struct_parse(elf.structs.Elf_Dyn, stream) for _ in range(MAX_DYNAMIC_ENTRIES))
    tags = list(takewhile(lambda entry: entry.d_tag != "DT_NULL", entries))
    values = {tag.d_tag: tag.d_val for tag in tags}
    names = _offset_of(values["DT_STRTAB"], segments)
    needed = [
        parse_cstring_from_stream(stream, names + tag.d_val) or b""
        for tag in tags
        if tag.d_tag == "DT_NEEDED"
    ]
    unwind = by_type.get("PT_GNU_EH_FRAME")
    machine_name = str(elf["e_machine"])
    return Library(
        path=path,
        size=size,
        architecture=ARCHITECTURES.get(machine_name, machine_name.removeprefix("EM_").lower()),
        needed=tuple(name.decode(errors="replace") for name in needed),
        symbol_names=(names, values["DT_STRSZ"]),
        sections=_sections(elf, size),
        image_size=max(header.p_vaddr + header.p_memsz for header in loaded),
        segments=segments,
        unwind_table=(unwind.p_vaddr, unwind.p_offset) if unwind else None,
    )


@lru_cache(maxsize=32)
def read_library(machine: Machine, path: str) -> Library | None:
    """None if the file is not a whole shared library."""
    try:
        return _parse(machine, path, machine.size(path))
    except UNREADABLE:
        return None


def function_openings(machine: Machine, library: Library, length: int) -> list[bytes]:
    """The first bytes of an even sample of functions. Stripping keeps the table that lists them."""
    if library.unwind_table is None:
        return []
    address, offset = library.unwind_table
    try:
        [header] = machine.read(library.path, [(offset, 12)])
        if header[:4] != PC_RELATIVE_TABLE:
            return []
        [count] = struct.unpack("<I", header[8:])
        picked = range(0, count, max(1, count // SAMPLED_FUNCTIONS))
        rows = machine.read(library.path, [(offset + 12 + 8 * index, 4) for index in picked])
        starts = [address + struct.unpack("<i", row)[0] for row in rows]
        spans = [(_offset_of(start, library.segments), length) for start in starts]
        return machine.read(library.path, spans)
    except UNREADABLE:
        return []
