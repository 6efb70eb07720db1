"""Finds the lines of `probes/core/framing.py` in a job's log, and mends those that were cut up.

Launchers label lines, mix the nodes' lines and cut them anywhere. Nothing here knows a launcher:
a line has a fixed length, and pieces belong together if its checksum says so.
"""

import re
from collections import Counter, deque
from dataclasses import dataclass, field
from itertools import chain, islice

from buildcheck.probes.core import framing

_CHARACTER = rb"[\w.=-]"
MARK = re.compile(rb"@bc(\d{1,3})\.([0-9a-f]{8})\.")
_WHOLE = re.compile(
    rb"(@bc1\.([0-9a-f]{8})\.([0-9a-f]{3})\.([0-9a-f]{3})\.(%s{%d})\.)([0-9a-f]{8});"
    % (_CHARACTER, framing.DATA)
)
_NAME = re.compile(rb"@bc1\.([0-9a-f]{8})\.000\.000\.([\w.-]{1,80})=")
_RUN = re.compile(rb"@%s*;?|%s+;?|;" % (_CHARACTER, _CHARACTER))
OPEN_LINES = 256  # how many cut lines can wait for their ends at once
LATEST = 2  # of those, how many a middle piece may belong to
FITS_BY_CHANCE = 6  # an end this short may also complete another line
LONGEST_LABEL = 200
SIGHTINGS = 3  # a node with no sound line is believed in once its mark is seen this often


@dataclass
class Printed:
    """One node's sound lines."""

    node: str
    name: str | None = None
    count: int = 0
    parts: dict[int, bytes] = field(default_factory=dict)
    sightings: int = 0  # of its mark, on lines that could not be read as they stand


def without_nuls(data: bytes) -> bytes:
    """Our lines are ASCII, so this lays them bare in UTF-16, which PowerShell's `>` writes.

    A log is searched, never decoded: it may mix encodings and hold any bytes between the lines.
    """
    return data.translate(None, b"\0") if b"\0" in data else data


def are_in(data: bytes) -> bool:
    return bool(MARK.search(without_nuls(data)))


class _Reader:
    def __init__(self) -> None:
        self.nodes: dict[bytes, Printed] = {}
        self._open: deque[bytes] = deque(maxlen=OPEN_LINES)
        self._by_label: dict[bytes, bytes] = {}

    def printed(self, node: bytes) -> Printed:
        return self.nodes.get(node) or self.nodes.setdefault(node, Printed(node.decode()))

    def accept(self, found: re.Match[bytes] | None) -> bool:
        if not found or framing.checksum(found[1]) != found[6]:
            return False
        printed, data = self.printed(found[2]), found[5].rstrip(b"=")
        if index := int(found[3], 16):
            printed.count, printed.parts[index] = int(found[4], 16), data
        else:
            printed.name = data.decode()
        return True

    def _close(self, piece: bytes, label: bytes) -> None:
        """`piece` ends a line. It may follow a label, or the start of another node's line."""
        for start in chain([self._by_label.pop(label, b"")], reversed(self._open.copy())):
            lacking = framing.LENGTH - len(start)
            if lacking <= len(piece) and self.accept(_WHOLE.fullmatch(start + piece[-lacking:])):
                self._begin(piece[:-lacking], label)
                if lacking > FITS_BY_CHANCE:
                    return

    def _begin(self, piece: bytes, label: bytes) -> None:
        if 0 < len(piece) < framing.LENGTH and b"@bc1.".startswith(piece[:5]):
            self._open.append(piece)
            self._by_label[label] = piece

    def _extend(self, piece: bytes, label: bytes) -> None:
        """A logger repeats its label before a middle piece. A terminal puts it on the next row."""
        latest = reversed(list(islice(reversed(self._open), LATEST)))
        self._open += [start + piece for start in latest if len(start + piece) < framing.LENGTH]
        start = self._by_label.pop(label, None)
        if start and len(start + piece) < framing.LENGTH:
            self._by_label[label] = start + piece

    def mend(self, rest: bytes) -> None:
        """`rest` is the log without its sound lines."""
        for row in rest.splitlines():
            for found in _RUN.finditer(row) if self._open or b"@" in row else ():
                piece, label = found[0], row[: min(found.start(), LONGEST_LABEL)]
                if piece.endswith(b";"):
                    self._close(piece, label)
                elif piece.startswith(b"@"):
                    self._begin(piece, label)
                elif found.end() == len(row):
                    self._extend(piece, label)


def read(data: bytes) -> list[Printed]:
    """The nodes, in the order of their first sound lines."""
    reader, position, gaps = _Reader(), 0, []
    for found in _WHOLE.finditer(data):
        if reader.accept(found):
            gaps.append(data[position : found.start()])
            position = found.end()
    gaps.append(data[position:])
    rest = b"\n".join(gaps)
    if b"@" in rest:
        reader.mend(rest)
    names = dict(_NAME.findall(rest))
    for node, sightings in Counter(found[2] for found in MARK.finditer(rest)).items():
        if node in reader.nodes or node in names or sightings >= SIGHTINGS:
            printed = reader.printed(node)
            printed.sightings = sightings
            printed.name = printed.name or names.get(node, b"").decode() or None
    return list(reader.nodes.values())
