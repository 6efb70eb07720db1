"""Read-only access to the examined machine's files."""
import base64
import glob
import hashlib
import mmap
import os

from .protocol import text

MYPY = False
if MYPY:
    from typing import Any, Dict, List, Optional

MATCHES_PER_NEEDLE = 8
CONTEXT_BEFORE, CONTEXT_AFTER = 200, 12000  # OpenCV's build summary is one long string


def stat(path):
    # type: (str) -> Optional[Dict[str, Any]]
    if not os.path.isfile(path):
        return None
    return {"path": text(os.path.realpath(path)), "size": os.path.getsize(path)}


def matching(pattern):
    # type: (str) -> List[str]
    return sorted(text(path) for path in glob.glob(pattern))


def read(path, spans):
    # type: (str, List[List[int]]) -> List[str]
    """The bytes at each (offset, length), in base64."""
    pieces = []
    with open(path, "rb") as stream:
        for offset, length in spans:
            stream.seek(offset)
            pieces.append(text(base64.b64encode(stream.read(length))))
    return pieces


def sha256(path):
    # type: (str) -> str
    digest = hashlib.sha256()
    with open(path, "rb") as stream:
        for block in iter(lambda: stream.read(1 << 20), b""):
            digest.update(block)
    return digest.hexdigest()


def strings_holding(data, start, end, needles):
    # type: (Any, int, int, List[str]) -> Dict[str, List[str]]
    """For each needle, the first few C strings in data[start:end] that hold it."""
    found = {}  # type: Dict[str, List[str]]
    for needle in needles:
        found[needle] = []
        at = data.find(needle.encode("ascii"), start, end)
        while at >= 0 and len(found[needle]) < MATCHES_PER_NEEDLE:
            before = data[max(start, at - CONTEXT_BEFORE):at].split(b"\0")[-1]
            after = data[at:min(end, at + CONTEXT_AFTER)].split(b"\0")[0]
            found[needle].append(text(before + after))
            at = data.find(needle.encode("ascii"), at + len(after), end)
    return found


def scan(path, start, length, needles):
    # type: (str, int, int, List[str]) -> Dict[str, List[str]]
    with open(path, "rb") as stream:
        data = mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ)
        try:
            return strings_holding(data, start, min(len(data), start + length), needles)
        finally:
            data.close()
