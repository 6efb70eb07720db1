"""Shows the result of `pick` in the terminal: the answer, ranking, commands and releases."""

from buildcheck.model.pick import Pick
from buildcheck.render import facts
from buildcheck.render import pick as words
from buildcheck.render.commands import show_command, show_fix
from buildcheck.render.page import Page

LEADERS = 8
BRIEF_LINES = ("Your files", "Noise", "Not measured")


def _ranking(page: Page, pick: Pick, verbose: bool, bar_width: int) -> None:
    timed = words.timed(pick)
    shown = [
        one
        for place, one in enumerate(timed)
        if verbose or place < LEADERS or one.status == "tied" or not (one.wheel or one.env)
    ]
    facts.section(page, words.ranking(shown, page.bar_cell, bar_width))
    if more := len(timed) - len(shown):
        page.paragraph(f"-v shows {more} more.", style="dim")


def show(page: Page, pick: Pick, verbose: bool = False) -> None:
    today, compared = words.subject(pick)
    page.paragraph(today, style="bold")
    page.paragraph(compared)
    page.line()
    colour = "green" if pick.verdict in ("change", "keep") else "yellow"
    page.paragraph(": ".join(words.headline(pick)), style=f"bold {colour}")
    bar_width = max(5, page.width // 6)
    _ranking(page, pick, verbose, bar_width)
    if pick.fix:
        page.line()
        page.paragraph("To change", style="bold")
    for line in pick.remedies:
        show_fix(page, line, "")
    if (releases := words.releases(pick, page.bar_cell, bar_width)).rows:
        facts.section(page, releases)
    for regression in pick.regressions:
        page.line()
        page.paragraph(words.step(regression))
        show_command(page, regression.command, "", 3)
    if (failures := words.failures(pick)).rows:
        facts.section(page, failures)
    page.line()
    for label, text in words.closing(pick):
        if verbose or label in BRIEF_LINES:
            page.paragraph(text, f"{label}:".ljust(14))
    if verbose and pick.command:
        show_command(page, pick.command, "Repeat:       ", 0)
