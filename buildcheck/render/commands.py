"""Fixes and commands, shown so that they still run when pasted."""

import re

from buildcheck.render.page import Page

INDENT = 3
_ENDS_IN_COMMAND = re.compile(
    r"(|or |.*?: )((?:pip |python |export |unset |buildcheck |PYTHONPATH=|'?/).*)"
)


def split_fix(fix: str) -> tuple[str, str]:
    """Its words, and the command that ends it, if any. A saved result holds them as one text."""
    found = _ENDS_IN_COMMAND.fullmatch(fix)
    return (found[1], found[2]) if found else (fix, "")


def show_fix(page: Page, fix: str, label: str) -> None:
    """A command too long for the line is wrapped so that it still runs when pasted."""
    words, command = split_fix(fix)
    if not command or INDENT + len(label) + len(fix) <= page.width:
        page.paragraph(fix, label, style="green", indent=INDENT)
        return
    if words:
        page.paragraph(words, label, style="green", indent=INDENT)
    page.command(command, " " * len(label) if words else label, INDENT, style="green")
