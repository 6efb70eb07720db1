"""Walks the headers of .nv_fatbin: one container per CUDA source file, in link order."""
from ..core.protocol import encoded

MYPY = False
if MYPY:
    from typing import Any, Dict, List

    from .elf import Elf

MAGIC, PTX, MACHINE_CODE = 0xBA55ED50, 1, 2
# MXNet's own files come first. A static cuDNN or NCCL follows, with other architectures.
CONTAINERS = 8
MAX_IMAGES = 64
SAMPLE = 2048


def images(elf, start, end):
    # type: (Elf, int, int) -> List[Dict[str, Any]]
    found = []  # type: List[Dict[str, Any]]
    while start < end:
        kind, header, payload, arch, flags = elf.unpack("HxxIQ12xI8xQ", start)
        if header < 48 or start + header + payload > end or len(found) == MAX_IMAGES:
            raise ValueError("an image overruns its container")
        if kind in (PTX, MACHINE_CODE):
            found.append({"ptx": kind == PTX, "arch": arch, "flags": flags,
                          "span": (start + header, payload)})
        start += header + payload
    return found


def describe(elf, offset, length):
    # type: (Elf, int, int) -> List[Dict[str, Any]]
    """The first containers' images. The first machine code comes with its opening bytes."""
    found = []  # type: List[Dict[str, Any]]
    end = offset + length
    for _ in range(CONTAINERS):
        for _ in range(64):  # the linker pads between them
            if offset + 16 > end or elf.unpack("Q", offset)[0]:
                break
            offset += 8
        if offset + 16 > end:
            break
        magic, header, size = elf.unpack("IxxHQ", offset)
        if magic != MAGIC or header < 16 or offset + header + size > end:
            raise ValueError("no whole container starts here")
        found += images(elf, offset + header, offset + header + size)
        offset += header + size
    first = next((image for image in found if not image["ptx"]), None)
    for image in found:
        start, payload = image.pop("span")
        if image is first:
            image["opening"] = encoded(elf.read(start, min(payload, SAMPLE)))
    return found
