"""Encodes a baseline JPEG, since the examined Python may have no image library."""
import struct

import numpy as np

from ..core.hints import Any, List, Tuple

STEP = 8  # one quantiser for every coefficient: about quality 90
ZIGZAG = [8 * row + column for row, column in sorted(
    ((row, column) for row in range(8) for column in range(8)),
    key=lambda at: (at[0] + at[1], at[0] if (at[0] + at[1]) % 2 else at[1]))]
# Codes of one length need no tables: a symbol's code is its place in the list.
DC_SYMBOLS = list(range(12))
AC_SYMBOLS = [0x00, 0xF0] + [run << 4 | size for run in range(16) for size in range(1, 11)]
AC_CODES = dict((symbol, format(code, "08b")) for code, symbol in enumerate(AC_SYMBOLS))
TO_YCBCR = [[0.299, 0.587, 0.114], [-0.168736, -0.331264, 0.5], [0.5, -0.418688, -0.081312]]


def quantised_blocks(plane):
    # type: (Any) -> Any
    basis = np.cos(np.outer(np.arange(8), np.arange(8) + 0.5) * np.pi / 8) / 2
    basis[0] /= np.sqrt(2)
    blocks = plane.reshape(plane.shape[0] // 8, 8, plane.shape[1] // 8, 8)
    spectrum = np.einsum("aubj,vj->abuv", np.einsum("ui,aibj->aubj", basis, blocks), basis)
    flat = spectrum.reshape(spectrum.shape[:2] + (64,))[:, :, ZIGZAG]
    return np.rint(flat / STEP).astype(int).tolist()


def magnitude(value):
    # type: (int) -> Tuple[int, str]
    size = abs(value).bit_length()
    return size, format(value + (1 << size) - 1 if value < 0 else value, "b").zfill(size)[:size]


def block_bits(block, previous_dc):
    # type: (List[int], int) -> str
    size, digits = magnitude(block[0] - previous_dc)
    bits, run = [format(size, "04b"), digits], 0
    for value in block[1:]:
        if value:
            size, digits = magnitude(value)
            bits += [AC_CODES[0xF0] * (run // 16), AC_CODES[run % 16 << 4 | size], digits]
        run = 0 if value else run + 1
    return "".join(bits) + (AC_CODES[0x00] if run else "")


def segment(marker, values):
    # type: (int, List[int]) -> bytes
    return struct.pack(">BBH", 0xFF, marker, len(values) + 2) + bytes(bytearray(values))


def huffman_table(number, length, symbols):
    # type: (int, int, List[int]) -> bytes
    counts = [len(symbols) if bits == length else 0 for bits in range(1, 17)]
    return segment(0xC4, [number] + counts + symbols)


def encode(image):
    # type: (Any) -> bytes
    """Encode RGB pixels, with sides that are multiples of 16, as cameras do: 4:2:0."""
    height, width = image.shape[:2]
    luma, blue, red = np.einsum("pc,hwc->phw", np.array(TO_YCBCR), image.astype(float))
    planes = [quantised_blocks(luma - 128)] + [
        quantised_blocks(plane.reshape(height // 2, 2, width // 2, 2).mean(axis=(1, 3)))
        for plane in (blue, red)]
    pieces, previous = [], [0, 0, 0]
    for row in range(height // 16):
        for column in range(width // 16):
            places = [(0, 2 * row + y, 2 * column + x) for y in (0, 1) for x in (0, 1)]
            for plane, y, x in places + [(1, row, column), (2, row, column)]:
                pieces.append(block_bits(planes[plane][y][x], previous[plane]))
                previous[plane] = planes[plane][y][x][0]
    bits = "".join(pieces)
    bits += "1" * (-len(bits) % 8)
    scan = bytes(bytearray(int(bits[at:at + 8], 2) for at in range(0, len(bits), 8)))
    frame = [8, height >> 8, height & 255, width >> 8, width & 255,
             3, 1, 0x22, 0, 2, 0x11, 0, 3, 0x11, 0]
    return b"".join([
        b"\xff\xd8", segment(0xE0, list(bytearray(b"JFIF")) + [0, 1, 1, 0, 0, 1, 0, 1, 0, 0]),
        segment(0xDB, [0] + [STEP] * 64), segment(0xC0, frame),
        huffman_table(0x00, 4, DC_SYMBOLS), huffman_table(0x10, 8, AC_SYMBOLS),
        segment(0xDA, [3, 1, 0, 2, 0, 3, 0, 0, 63, 0]),
        scan.replace(b"\xff", b"\xff\x00"), b"\xff\xd9"])
