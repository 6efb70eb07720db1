"""Shows the gate in the terminal: a line for each rule, and the fix under one that blocks."""

import re

from msgspec.structs import replace

from buildcheck import wording
from buildcheck.model.gate import Gate, Rule
from buildcheck.model.remedies import Remedy, as_remedy, running, written
from buildcheck.model.results import Diagnosis
from buildcheck.render import answer
from buildcheck.render.commands import pastable, show_fix
from buildcheck.render.page import Page, harmless

LABELS = {"fail": "FAIL", "undecided": "UNDECIDED"}
STYLES = {"pass": "green", "fail": "bold red", "undecided": "bold yellow"}
INDENT, FIX = 3, "Fix: "


def inert(text: str) -> str:
    """Break up what GitHub's runner would obey: "::" at a line's start, and "##[" anywhere."""
    spaced = re.sub(r"(?<!\S)::+", lambda colons: " ".join(colons[0]), harmless(text))
    return spaced.replace("##[", "## [")


def _inert_fix(remedy: Remedy) -> Remedy:
    """Apply `inert` to a fix. In a command, insert empty quotes, which a shell ignores."""
    if not remedy.is_command:
        return as_remedy(inert(remedy.text))
    command = re.sub(r"(?<!\S)(?=::)|(?<=##)(?=\[)", "''", pastable(remedy.body))
    return running(command).around(inert(remedy.lead), inert(remedy.after))


def explained(rule: Rule) -> str:
    """Explain a rule for a log or a CI page, with commands that can be pasted from there."""
    return replace(rule, fix=written(map(_inert_fix, rule.remedies))).explained()


def _rule(page: Page, rule: Rule, names: int, statuses: int) -> None:
    status = LABELS.get(rule.status, rule.status).ljust(statuses), STYLES.get(rule.status, "dim")
    codes = f" ({', '.join(rule.codes)})" if rule.codes and rule.status != "undecided" else ""
    # Never wrapped, so that a search of the log finds the whole of it.
    page.line(status, f"  {rule.name:{names}}  {inert(rule.summary)}", (inert(codes), "dim"))
    for detail in rule.details:
        page.paragraph(inert(detail), indent=INDENT, style="dim")
    for number, fix in enumerate(rule.remedies):
        show_fix(page, _inert_fix(fix), " " * len(FIX) if number else FIX)


def _advice(gate: Gate) -> str:
    waivable = [r.name for r in gate.rules if r.status == "undecided" and " " not in r.name]
    some_left = any(rule.status == "pass" for rule in gate.rules)  # or no gate would remain
    if gate.outcome != "undecided" or not waivable or not some_left:
        return ""
    return f"To accept what cannot be decided, add --ignore {','.join(waivable)}"


def show(page: Page, diagnosis: Diagnosis, verbose: bool) -> None:
    gate = diagnosis.gate
    assert gate is not None
    page.paragraph(inert(answer.header(diagnosis).subject), style="bold")
    if diagnosis.reference:
        page.paragraph(inert(f"against {diagnosis.reference.title}"))
    page.paragraph(inert(gate.policy_file or ""), "Policy: ")
    page.line()
    names = max(len(rule.name) for rule in gate.rules)
    statuses = max(len(rule.status) for rule in gate.rules)
    for rule in gate.rules:
        _rule(page, rule, names, statuses)
    if verbose:
        page.line()
        _evidence(page, diagnosis)
    page.line()
    page.paragraph(gate.headline, style=STYLES[gate.outcome])
    page.paragraph(_advice(gate))


def _evidence(page: Page, diagnosis: Diagnosis) -> None:
    target = diagnosis.target
    rows = {name: f"{f.state}: {f.evidence}" for name, f in target.features.items()}
    rows["blas"] = f"{target.blas.title}: {target.blas.evidence}"
    for timed in diagnosis.kernels:
        pairs = wording.count(len(timed.target_samples.seconds), "pair")
        rows[timed.name] = timed.reason or (
            f"{timed.ratio:.2f}x ({timed.low:.2f}-{timed.high:.2f}) in {pairs} of processes"
        )
    width = max(map(len, rows)) + 2
    for name, text in rows.items():
        page.paragraph(inert(text), inert(name).ljust(width))
