"""Draws tables in the terminal."""

import textwrap
from itertools import zip_longest

from buildcheck.model.facts import Snapshot
from buildcheck.render import builds
from buildcheck.render.page import Page, harmless
from buildcheck.render.tables import Table

LABEL_WIDTH, NARROWEST = 21, 5
COLOURS = {
    "slower": "red",
    "failed": "red",
    "faster": "green",
    "inconclusive": "yellow",
    "differs": "yellow",
}


def _grid(page: Page, content: Table, widths: list[int], margin: int) -> None:
    """The margin holds the mark of a row that differs."""

    def draw(cells: tuple[str, ...], style: str, mark: str = "") -> None:
        wrapped = (textwrap.wrap(harmless(c), w) for c, w in zip(cells, widths, strict=True))
        for parts in zip_longest(*wrapped, fillvalue=""):
            aligned = (
                part.rjust(width) if index in content.numeric else part.ljust(width)
                for index, (part, width) in enumerate(zip(parts, widths, strict=True))
            )
            page.line((mark.ljust(margin) + " ".join(aligned), style))
            mark = ""

    draw(content.columns, "bold")
    for row in content.rows:
        draw(row.cells, COLOURS.get(row.tone, ""), "*" if row.tone == "differs" else "")


def _fitted(content: Table, room: int) -> list[int]:
    columns = zip(content.columns, *(row.cells for row in content.rows), strict=True)
    widths = [min(room, max(1, *map(len, column))) for column in columns]
    while sum(widths) + len(widths) - 1 > room and max(widths) > NARROWEST:
        widths[widths.index(max(widths))] -= 1
    return widths


def _rows(page: Page, content: Table) -> None:
    if content.columns:
        _grid(page, content, _fitted(content, page.width), 0)
    else:
        for label, text in (row.cells for row in content.rows):
            if len(label) >= LABEL_WIDTH:
                label, text = "", f"{label}: {text}"
            page.paragraph(text, label.ljust(LABEL_WIDTH), indent=2, split_paths=True)
    page.paragraph(content.note, style="dim")


def section(page: Page, content: Table) -> None:
    page.line()
    page.paragraph(content.title, style="bold")
    _rows(page, content)


def table(page: Page, target: Snapshot, reference: Snapshot | None, brief: bool = False) -> None:
    content = builds.comparison(target, reference, brief)
    sides = len(content.columns) - 1
    width = (page.width - LABEL_WIDTH - 2) // sides - 1
    _grid(page, content, [LABEL_WIDTH - 1, *[width] * sides], 2)
    page.paragraph(content.note, indent=2, style="dim")


def evidence(page: Page, build: Snapshot) -> None:
    _rows(page, builds.evidence("", build))
    _rows(page, builds.installation("", build))
