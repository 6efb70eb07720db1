"""The collector's output: short lines that each say whose they are, and check themselves.

    @bc1.NODE.INDEX.COUNT.DATA.CRC;

Line 0 holds the node's name. The others hold JSON, deflated if Python can, in URL-safe base64.
"""
import base64
import binascii
import re

from . import protocol, scratch
from .hints import Any, List

FORMAT_VERSION = 1
# With its line end, a line divides the buffers of pipes and launchers, and one write is atomic.
LENGTH = 255
DATA = LENGTH - len("@bc1.12345678.123.123..12345678;")
MOST_LINES = 0xFFF
PADDING = "="


def checksum(body):
    # type: (bytes) -> bytes
    return ("%08x" % (binascii.crc32(body) & 0xFFFFFFFF)).encode("ascii")


def line(node, index, count, data):
    # type: (str, int, int, str) -> bytes
    fields = FORMAT_VERSION, node, index, count, data.ljust(DATA, PADDING)
    body = ("@bc%d.%s.%03x.%03x.%s." % fields).encode("ascii")
    return body + checksum(body) + b";\n"


def name_line(node, name):
    # type: (str, str) -> bytes
    return line(node, 0, 0, re.sub(r"[^A-Za-z0-9_.-]", "_", name)[:80])


def data_lines(node, record):
    # type: (str, Any) -> List[bytes]
    packed = protocol.encode(record)
    if scratch.inflates():
        packed = __import__("zlib").compress(packed, 9)
    text = base64.urlsafe_b64encode(packed).decode("ascii").rstrip(PADDING)
    parts = [text[start:start + DATA] for start in range(0, len(text), DATA)]
    if len(parts) > MOST_LINES:
        raise ValueError("its facts are too large to print")
    return [line(node, index, len(parts), part) for index, part in enumerate(parts, 1)]
