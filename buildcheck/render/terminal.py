"""The answer in the terminal: the verdict first, then causes, then the rest in a line each."""

import math
from collections.abc import Sequence

from buildcheck import wording
from buildcheck.model import kernels
from buildcheck.model.results import Diagnosis, KernelResult
from buildcheck.render import answer, facts, machines, outline, ratios
from buildcheck.render.commands import show_command, show_fix
from buildcheck.render.page import Page

INDENT, BARS, DETAILS = 3, 3, 12
TITLE_WIDTH, BAR_WIDTH = 24, 24
VERDICT_STYLES = {"slower": "red", "broken": "red", "faster": "green", "on-par": "green"}


def _header(page: Page, diagnosis: Diagnosis) -> None:
    header = answer.header(diagnosis)
    page.paragraph(header.subject, style="bold")
    page.paragraph(header.against)
    for remark in header.remarks:
        page.paragraph(remark, style="dim")


def _headline(page: Page, diagnosis: Diagnosis) -> None:
    page.line()
    colour = VERDICT_STYLES.get(diagnosis.verdict, "yellow")
    page.paragraph(answer.headline(diagnosis), style=f"bold {colour}")


def _bars(page: Page, results: Sequence[KernelResult], verbose: bool) -> None:
    """On a log scale, so that a 2x beside a 20x still shows."""
    if not verbose and len(results) > BARS:
        results = [results[0], *sorted(results[1:], key=ratios.size)[1 - BARS :]]
    longest = math.log(max([4.0, *map(ratios.size, results)]))
    for result in results:
        cells = max(1, round(BAR_WIDTH * math.log(ratios.size(result)) / longest))
        page.line(
            f"{'':{INDENT}}{kernels.title(result.name):{TITLE_WIDTH}}",
            f"{wording.times(ratios.size(result)):>6} ",
            (page.bar_cell * cells, facts.COLOURS.get(result.status, "")),
        )


def _fixes(page: Page, fixes: Sequence[str]) -> None:
    for index, fix in enumerate(fixes):
        show_fix(page, fix, "       " if index else "Fix:   ")


def _entry(page: Page, number: int, entry: answer.Entry, verbose: bool) -> None:
    finding, label = entry.finding, f"{number}.".ljust(INDENT)
    room = page.width - len(label) - len(finding.summary) - len(entry.standing)
    if room >= 2:
        page.line(label, (finding.summary, "bold"), " " * room, (entry.standing, "cyan"))
    else:
        page.paragraph(finding.summary, label, style="bold")
        page.line((entry.standing.rjust(page.width), "cyan"))
    if verbose or finding.kind == "slowdown":
        _bars(page, entry.bars, verbose)
    details = finding.details
    if not verbose and len(details) > DETAILS + 1:
        details = (*details[:DETAILS], f"and {len(details) - DETAILS} more, which -v shows")
    for detail in details:
        page.paragraph(detail, indent=INDENT)
    if experiment := finding.experiment:
        page.paragraph(entry.proof, f"{entry.proof_label}:".ljust(7), indent=INDENT)
        if experiment.outcome == "proven" or verbose:
            show_command(page, experiment.command, "Rerun: ", INDENT)
    _fixes(page, finding.fix)


def _findings(page: Page, diagnosis: Diagnosis, verbose: bool) -> None:
    for number, entry in enumerate(answer.entries(diagnosis, with_notes=verbose), 1):
        page.line()
        if entry.heading:
            page.line((entry.heading, "bold underline"))
        _entry(page, number, entry, verbose)
    for heading, notes in answer.notes(diagnosis).items():
        if verbose and heading != answer.RULED_OUT:
            continue
        page.line()
        page.line((heading, "bold"))
        for note in notes:
            page.paragraph(note.text, "-  ")
            for detail in note.details:
                page.paragraph(detail, indent=INDENT)
            _fixes(page, note.fix)


def _facts(page: Page, diagnosis: Diagnosis, verbose: bool) -> None:
    if outline.features(diagnosis).rows:
        page.line()
        facts.table(page, diagnosis.target, diagnosis.reference, brief=not verbose)
    if overview := machines.overview(diagnosis.target):
        page.line()
    for label, text in overview:
        page.paragraph(text, f"{label}:".ljust(11))
    if verbose:
        experiments = map(ratios.experiment_table, outline.experiments(diagnosis))
        for table in (*experiments, *outline.details(diagnosis, with_overview=False)):
            facts.section(page, table)


def _closing(page: Page, diagnosis: Diagnosis, verbose: bool) -> None:
    page.line()
    for label, text in answer.closing(diagnosis):
        page.paragraph(text, f"{label}:".ljust(14))
    if verbose and diagnosis.command:
        show_command(page, diagnosis.command, "Repeat:       ", 0)
    code = diagnosis.findings[0].code if diagnosis.findings else "CODE"
    page.paragraph(f"`buildcheck explain {code}`; -v shows all the evidence", "More:         ")


def show_diagnosis(page: Page, diagnosis: Diagnosis, verbose: bool = False) -> None:
    _header(page, diagnosis)
    _headline(page, diagnosis)
    for table in outline.of_the_workload(diagnosis):
        facts.section(page, table)
    _findings(page, diagnosis, verbose)
    # Of pasted text, the facts are most of the answer.
    if verbose or diagnosis.target.pasted:
        _facts(page, diagnosis, verbose)
    _closing(page, diagnosis, verbose)


def show_inspection(page: Page, diagnosis: Diagnosis, verbose: bool = False) -> None:
    _header(page, diagnosis)
    if diagnosis.verdict == "broken":
        _headline(page, diagnosis)
    elif diagnosis.target.pasted and (summary := answer.untimed_summary(diagnosis)):
        page.line()
        page.paragraph(summary, style="bold")
    _findings(page, diagnosis, verbose)
    _facts(page, diagnosis, verbose)
    _closing(page, diagnosis, verbose)
