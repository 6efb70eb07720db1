"""Writes wrapped, styled lines. Text from a target stays text: no markup, no escape codes."""

import re
import textwrap
from typing import IO

from rich.text import Text

from buildcheck.render import display

MIN_WIDTH = 40
CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
UNDECODED = re.compile(r"[\udc80-\udcff]+")

Piece = str | tuple[str, str]  # text, or text and style


def _as_utf8(found: re.Match[str]) -> str:
    return found[0].encode(errors="surrogateescape").decode(errors="surrogateescape")


def harmless(text: str) -> str:
    text = UNDECODED.sub(_as_utf8, text)  # a Python in the C locale leaves a path's bytes so
    return CONTROL.sub(lambda found: " " if found[0].isspace() else "?", text)


def _shell_words(command: str) -> list[str]:
    """Split between words, keeping their quotes and each option with its value."""
    words: list[str] = []
    for word in re.findall(r"""(?:'[^']*'|"[^"]*"|\S)+""", command):
        if words and re.fullmatch(r"--[\w-]+", words[-1]) and not word.startswith("--"):
            words[-1] += " " + word
        else:
            words.append(word)
    return words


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
        # Paths and options stay whole, so that they can be copied.
        lines = textwrap.wrap(
            harmless(text), room, break_long_words=split_paths, break_on_hyphens=False
        )
        for number, line in enumerate(lines):
            self.line(
                " " * indent, (label if number == 0 else " " * len(label), "dim"), (line, style)
            )

    def command(self, command: str, label: str, indent: int, style: str = "dim") -> None:
        """Wrapped with backslashes, so that it still runs when pasted."""
        lines = [""]
        for word in _shell_words(command):
            if lines[-1] and indent + len(label) + len(lines[-1]) + len(word) + 3 > self.width:
                lines[-1] += " \\"
                lines.append(word)
            else:
                lines[-1] = f"{lines[-1]} {word}".lstrip()
        for number, line in enumerate(lines):
            margin = " " * indent + (label if number == 0 else " " * len(label))
            # A long path goes on at the very start of the next line, where the shell rejoins it.
            while len(margin + line) > self.width and "'" not in line:
                cut = line.rfind("/", 1, self.width - len(margin))
                if cut < 0:
                    break
                self.line((margin, "dim"), (line[:cut] + "\\", style))
                margin, line = "", line[cut:]
            self.line((margin, "dim"), (line, style))

    def _encodable(self, text: str) -> str:
        encoding = self._console.encoding
        return harmless(text).encode(encoding, "replace").decode(encoding)
