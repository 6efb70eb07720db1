"""The answer in the terminal: the verdict first, then causes, then the rest in a line each."""

import re
from collections.abc import Sequence

from buildcheck import wording
from buildcheck.model import kernels
from buildcheck.model.facts import Snapshot
from buildcheck.model.results import Diagnosis, Experiment, Finding, KernelResult
from buildcheck.render import facts, timings
from buildcheck.render.page import Page

INDENT, BARS = 3, 3
ENDS_IN_COMMAND = re.compile(
    r"(|or |.*?: )((?:pip |python |export |unset |buildcheck |PYTHONPATH=|'?/).*)"
)
VERDICT_STYLES = {"slower": "red", "broken": "red", "faster": "green", "on-par": "green"}
OUTCOMES = {
    "ruled-out": "gained nothing",
    "inconclusive": "was inconclusive",
    "not-applied": "was not tried",
    "harmful": "did harm",
}


def _header(page: Page, diagnosis: Diagnosis, verbose: bool) -> None:
    target, reference, match = diagnosis.target, diagnosis.reference, diagnosis.match

    def where(build: Snapshot) -> str:
        changed = wording.listing(build.changed_variables, 3)
        place = "" if build.spec.startswith("pip:") else f" ({build.spec})"
        return place + (f", with {changed}" if changed else "")

    page.paragraph(target.title[0].upper() + target.title[1:] + where(target), style="bold")
    machine = ""
    if target.host and diagnosis.kernels:
        cores = wording.count(target.host.usable_cores, "core")
        machine = f"on {target.host.cpu_model or target.host.machine}, {cores}"
    against = f"against {reference.title}{where(reference)}" if reference else ""
    page.paragraph(", ".join(filter(None, [against, machine])))
    if match:
        page.paragraph(f"({'' if match.wheel else 'no reference: '}{match.reason})", style="dim")
    if verbose and target.library:
        page.paragraph(target.library, "Library: ")


def _headline(diagnosis: Diagnosis) -> str:
    timed = {result.name: result for result in diagnosis.kernels if result.ratio}
    deciding = [timed[name] for name in kernels.deciding(timed)]

    def first(status: str, among: Sequence[KernelResult]) -> str | None:
        return next((timings.sentence(r) for r in among if r.status == status), None)

    slower, faster = first("slower", deciding), first("faster", deciding)
    worst = sorted(timed.values(), key=timings.size, reverse=True)
    networks = wording.kernel_listing((result.name for result in deciding), 5)
    noisy = [result.name for result in deciding if result.status == "inconclusive"]
    blockers = [finding for finding in diagnosis.findings if finding.kind == "blocker"]
    text = {
        "slower": f"Slower: {slower}.",
        "faster": f"Faster: {faster}.",
        "mixed": f"Mixed: {slower}, but {faster}."
        if slower
        else f"Mixed: whole networks are on a par, but {first('slower', worst)}.",
        "on-par": f"On a par: no difference in {networks}.",
        "inconclusive": f"Inconclusive: {wording.kernel_listing(noisy)} could not be told apart "
        f"from the noise.",
        "not-measured": "Not measured: nothing was timed against a reference.",
        "broken": f"Broken: {wording.count(len(blockers), 'problem')} to mend first.",
    }[diagnosis.verdict]
    slowdowns = [finding for finding in diagnosis.findings if finding.kind == "slowdown"]
    if diagnosis.verdict in ("on-par", "faster") and any(f.gain and not f.share for f in slowdowns):
        text += " But this build is slower than it need be:"
    return text


def _standing(finding: Finding) -> str:
    if finding.share:
        verb = "explains" if finding.grade == "proven" else "fits"
        verb = "is" if finding.code == "unexplained" else verb
        return f"{finding.grade}, {verb} {finding.share:.0%} of the gap"
    if finding.gain and finding.kind != "note":
        return f"{finding.grade}, {wording.times(finding.gain)} to gain"
    return finding.grade


def _proof(experiment: Experiment) -> str:
    helped = {result.name: result for result in experiment.kernels if result.status == "slower"}
    change = (
        f"{experiment.change} in {'this build' if experiment.side == 'target' else 'the reference'}"
    )
    if experiment.outcome != "proven":
        why = (
            f": {experiment.confirmation}"
            if not experiment.kernels or experiment.outcome == "harmful"
            else ""
        )
        return f"{change} {OUTCOMES[experiment.outcome]}{why}."
    shown = helped[kernels.deciding(helped)[0]]
    # Whichever way the change went, the ratio is the time with the suspect over that without.
    effect = "slower" if experiment.takes_away else "faster"
    return (
        f"{change} makes {kernels.title(shown.name)} {wording.times(timings.size(shown))} {effect} "
        f"({timings.interval(shown)}); {experiment.confirmation}."
    )


def _bar_rows(finding: Finding, diagnosis: Diagnosis, verbose: bool) -> list[KernelResult]:
    """The gap to the reference where there is one, and otherwise the experiment's own ratios."""
    rows = [r for r in diagnosis.kernels if r.name in finding.kernels and r.status == "slower"]
    if finding.experiment and not (finding.kind == "slowdown" and rows):
        rows = [result for result in finding.experiment.kernels if result.name in finding.kernels]
    if verbose or len(rows) <= BARS:
        return rows
    return [rows[0], *sorted(rows[1:], key=timings.size)[1 - BARS :]]


def _fix(page: Page, fix: str, label: str) -> None:
    """A command too long for the line is wrapped so that it still runs when pasted."""
    found = ENDS_IN_COMMAND.fullmatch(fix)
    if not found or INDENT + len(label) + len(fix) <= page.width:
        page.paragraph(fix, label, style="green", indent=INDENT)
        return
    if found[1]:
        page.paragraph(found[1], label, style="green", indent=INDENT)
    page.command(found[2], " " * len(label) if found[1] else label, INDENT, style="green")


def _finding(
    page: Page, number: int, finding: Finding, diagnosis: Diagnosis, verbose: bool
) -> None:
    label, standing = f"{number}.".ljust(INDENT), _standing(finding)
    room = page.width - len(label) - len(finding.summary) - len(standing)
    if room >= 2:
        page.line(label, (finding.summary, "bold"), " " * room, (standing, "cyan"))
    else:
        page.paragraph(finding.summary, label, style="bold")
        page.line((standing.rjust(page.width), "cyan"))
    # The bars of the whole gap would overstate a remainder, whose details give its own size.
    whole = finding.kind != "blocker" and finding.code != "unexplained"
    if whole and (verbose or finding.kind == "slowdown"):
        timings.bars(page, _bar_rows(finding, diagnosis, verbose), INDENT)
    for detail in finding.details:
        page.paragraph(detail, indent=INDENT)
    if experiment := finding.experiment:
        page.paragraph(_proof(experiment), "Proof: " if finding.gain else "Test:  ", indent=INDENT)
        if experiment.outcome == "proven" or verbose:
            page.command(experiment.command, "Rerun: ", INDENT)
    for index, fix in enumerate(finding.fix):
        _fix(page, fix, "       " if index else "Fix:   ")


def _is_lead(finding: Finding) -> bool:
    return (
        finding.kind == "note"
        and finding.code in ("target-faster", "blas-threads")
        and bool(finding.kernels)
    )


def _brief(finding: Finding) -> str:
    if not finding.gain or not finding.experiment:
        return finding.summary
    helped = [r for r in finding.experiment.kernels if r.name in finding.kernels]
    shown = max(helped, key=timings.size)
    size = f"{kernels.title(shown.name)} {wording.times(timings.size(shown))}"
    return f"{finding.summary} (proven: {size}). {' '.join(finding.details)}"


def _findings(page: Page, diagnosis: Diagnosis, verbose: bool) -> None:
    full = [f for f in diagnosis.findings if verbose or f.kind != "note"]
    headings = {"tuning": "Faster without a rebuild", "note": "Notes"}
    for number, finding in enumerate(full, 1):
        page.line()
        if heading := headings.pop(finding.kind, None):
            page.line((heading, "bold underline"))
        _finding(page, number, finding, diagnosis, verbose)
    notes = [finding for finding in diagnosis.findings if finding not in full]
    refuted = [f for f in notes if f.experiment and f.experiment.outcome == "ruled-out"]
    leads = [finding for finding in notes if _is_lead(finding)]
    measured = [
        f
        for f in notes
        if f not in leads and (f.kernels or f.code in ("env-needed", "reference-failed"))
    ]
    harmless = [finding for finding in notes if finding not in leads + measured + refuted]
    sections = {
        "Where this build is faster": [_brief(finding) for finding in leads],
        "Worth knowing": [
            _brief(f) if f.gain else " ".join([f"{f.summary}.", *f.details]) for f in measured
        ],
        "Ruled out": [
            f"{finding.summary}: {_proof(finding.experiment)}"
            if finding.experiment
            else finding.summary
            for finding in diagnosis.ruled_out
        ],
        "No cost in speed shown": [finding.summary for finding in harmless],
    }
    for heading, lines in sections.items():
        if lines:
            page.line()
            page.line((heading, "bold"))
        for line in lines:
            page.paragraph(line, "-  ")


def _rest(page: Page, diagnosis: Diagnosis) -> None:
    def named(status: str) -> list[str]:
        return [result.name for result in diagnosis.kernels if result.status == status]

    page.line()
    if level := named("on-par"):
        page.paragraph(wording.kernel_listing(level, 3), "On a par:     ")
    if noisy := named("inconclusive"):
        page.paragraph(wording.kernel_listing(noisy, 3), "Inconclusive: ")
    if diagnosis.noise:
        page.paragraph(f"{diagnosis.noise}; multi-threaded figures suffer most", "Noise:        ")
    elif diagnosis.verdict == "inconclusive":
        page.paragraph("no other work was seen; the machine's own speed varied", "Noise:        ")
    skipped: dict[str, list[str]] = {}
    for result in diagnosis.kernels:
        if result.status == "skipped" and not result.target_samples.seconds:
            skipped.setdefault(result.reason or "", []).append(result.name)
    for reason, names in skipped.items():
        page.paragraph(f"{wording.kernel_listing(names, 3)} ({reason})", "Skipped:      ")
    if diagnosis.throughput:
        page.paragraph(timings.throughput(diagnosis.throughput), "GEMM:         ")
    page.paragraph("; ".join(diagnosis.not_measured), "Not measured: ")
    code = diagnosis.findings[0].code if diagnosis.findings else "CODE"
    page.paragraph(f"buildcheck explain {code}; -v shows all the evidence", "More:         ")


def _facts(page: Page, diagnosis: Diagnosis, verbose: bool) -> None:
    target = diagnosis.target
    page.line()
    if target.library:
        facts.table(page, target, diagnosis.reference)
        page.line()
    if target.host:
        facts.host(page, target.host, target.variables)
    if verbose and target.library:
        page.line()
        page.line(("Evidence for this build", "bold"))
        facts.evidence(page, target)


def show_diagnosis(page: Page, diagnosis: Diagnosis, verbose: bool = False) -> None:
    _header(page, diagnosis, verbose)
    page.line()
    page.paragraph(
        _headline(diagnosis), style=f"bold {VERDICT_STYLES.get(diagnosis.verdict, 'yellow')}"
    )
    _findings(page, diagnosis, verbose)
    if verbose:
        if diagnosis.kernels:
            page.line()
            timings.table(page, diagnosis.kernels)
        _facts(page, diagnosis, verbose)
    _rest(page, diagnosis)


def show_inspection(page: Page, diagnosis: Diagnosis, verbose: bool = False) -> None:
    _header(page, diagnosis, verbose)
    if diagnosis.verdict == "broken":
        page.line()
        page.paragraph(_headline(diagnosis), style="bold red")
    _findings(page, diagnosis, verbose)
    _facts(page, diagnosis, verbose)
    _rest(page, diagnosis)
