"""A CUDA build's GPU code, and the versions of CUDA, cuDNN and NCCL."""

import re
import struct
from collections.abc import Iterable, Mapping
from os.path import basename

from msgspec.structs import replace

from buildcheck.facts.binary import Binary, GpuImage, Marker
from buildcheck.model.facts import Feature
from buildcheck.model.gpu import GpuCode

LIBRARIES = re.compile(r"lib(cu(da|blas|dnn|fft|rand|solver|sparse)|nccl|nv(rtc|ToolsExt|idia-ml))")
LZ4 = 0x2000
SUFFIXES = {0x100000: "a", 0x200000: "f"}  # for this one architecture, or for its family
ELF_VERSION_END = 24


def _capability(image: GpuImage) -> str:
    suffix = next((text for flag, text in SUFFIXES.items() if image.flags & flag), "")
    return f"{image.arch // 10}.{image.arch % 10}{suffix}"


def gpu_code(mxnet: Binary) -> GpuCode | None:
    if not mxnet.gpu_images:
        return None
    images = sorted(mxnet.gpu_images, key=lambda image: image.arch)
    return GpuCode(
        machine_code=tuple(dict.fromkeys(_capability(i) for i in images if not i.ptx)),
        ptx=tuple(dict.fromkeys(_capability(i) for i in images if i.ptx)),
    )


def _lz4_start(block: bytes, length: int) -> bytes:
    """The first bytes of an LZ4 block, of which only the opening is at hand."""
    stream, plain = iter(block), bytearray()

    def count(nibble: int) -> int:
        more = 255 if nibble == 15 else 0
        while more == 255:
            nibble += (more := next(stream))
        return nibble

    try:
        while len(plain) < length:
            token = next(stream)
            plain += bytes([next(stream) for _ in range(count(token >> 4))])
            distance = next(stream) | next(stream) << 8
            for _ in range(min(length, count(token & 15) + 4)):
                plain.append(plain[-distance])
    except (StopIteration, IndexError):
        pass
    return bytes(plain[:length])


def _toolkit(mxnet: Binary) -> str | None:
    """Machine code names the toolkit. A library's name may not: all 11.x are libcudart.so.11.0."""
    for image in mxnet.gpu_images or ():
        if note := re.search(rb"compilation tools, release (\d+\.\d+)", image.opening):
            return note[1].decode()
        header = _lz4_start(image.opening, ELF_VERSION_END) if image.flags & LZ4 else image.opening
        if header.startswith(b"\x7fELF") and len(header) >= ELF_VERSION_END:
            [number] = struct.unpack_from("<I", header, ELF_VERSION_END - 4)
            if 60 <= number < 200:
                return f"{number // 10}.{number % 10}"
    named = re.search(r"\.so\.([\d.]+)$", mxnet.needs("libcudart") or "")
    return named[1].replace("11.0", "11") if named else None


def _from_name(prefix: str, mxnet: Binary, files: Iterable[str]) -> str | None:
    """The file behind libcudnn.so.8 is usually named for its whole version."""
    names = [*map(basename, files), mxnet.needs(prefix) or ""]
    found = (re.fullmatch(rf"{prefix}\.so\.([\d.]+)", name) for name in names)
    return next((match[1] for match in found if match), None)


def _dotted(number: int | None, widened_at: int) -> str | None:
    """Both libraries gave the minor version a second digit at some point."""
    if not number:
        return None
    major, rest = divmod(number, 10000 if number >= widened_at else 1000)
    return f"{major}.{rest // 100}.{rest % 100}"


def with_versions(
    features: Mapping[str, Feature], mxnet: Binary, files: Iterable[str], asked: Mapping[str, int]
) -> dict[str, Feature]:
    """`files` are the libraries that load or would, and `asked` what the loaded ones said."""
    versions = {
        "cuda": _toolkit(mxnet),
        "cudnn": _dotted(asked.get("cudnn"), 90000)
        or mxnet.capture(Marker.STATIC_CUDNN, r"cudnn_v(\d+\.\d+)")
        or _from_name("libcudnn", mxnet, files),
        "nccl": _dotted(asked.get("nccl"), 20900)
        or mxnet.capture(Marker.STATIC_NCCL, r"NCCL version (\d[\d.]*)")
        or _from_name("libnccl", mxnet, files),
    }
    return dict(features) | {
        name: replace(features[name], version=version)
        for name, version in versions.items()
        if features[name].state == "on"
    }
