"""Writes wrapped, styled lines. Text from a target stays text: no markup, no escape codes."""

import re
import textwrap
from typing import IO

from rich.text import Text

from buildcheck.render import display

MIN_WIDTH = 40
CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
BACKQUOTED = re.compile(r"(?<![^\s(])`[^`]{1,80}`(?!\w)")
UNDECODED = re.compile(r"[\udc80-\udcff]+")

Piece = str | tuple[str, str]  # text, or text and style


def _as_utf8(found: re.Match[str]) -> str:
    return found[0].encode(errors="surrogateescape").decode(errors="surrogateescape")


def harmless(text: str) -> str:
    text = UNDECODED.sub(_as_utf8, text)  # a Python in the C locale leaves a path's bytes so
    return CONTROL.sub(lambda found: " " if found[0].isspace() else "?", text)


class Page:
    def __init__(self, file: IO[str] | None = None, width: int | None = None) -> None:
        self._console = display.console(file, width)
        self.width = max(MIN_WIDTH, self._console.width)
        plain = self._console.options.ascii_only or (file is None and display.ascii_locale())
        self.bar_cell = "#" if plain else "\u2588"

    def line(self, *pieces: Piece) -> None:
        styled = [(piece, "") if isinstance(piece, str) else piece for piece in pieces]
        text = Text.assemble(*((self._encodable(part), style) for part, style in styled))
        text.rstrip()
        self._console.print(text, soft_wrap=True)

    def paragraph(
        self,
        text: str,
        label: str = "",
        style: str = "",
        indent: int = 0,
        split_paths: bool = False,
    ) -> None:
        room = max(10, self.width - indent - len(label))
        # Paths, options and `quoted commands` stay whole, so that they can be copied.
        tied = BACKQUOTED.sub(lambda found: found[0].replace(" ", "\0"), harmless(text))
        wrapped = textwrap.wrap(tied, room, break_long_words=split_paths, break_on_hyphens=False)
        lines = [line.replace("\0", " ") for line in wrapped]
        for number, line in enumerate(lines):
            self.line(
                " " * indent, (label if number == 0 else " " * len(label), "dim"), (line, style)
            )

    def _encodable(self, text: str) -> str:
        encoding = self._console.encoding
        return harmless(text).encode(encoding, "replace").decode(encoding)
