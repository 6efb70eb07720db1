"""The gate for GitHub Actions: annotations, and the step summary's Markdown."""

import io
import re

from buildcheck.model.gate import Gate
from buildcheck.model.results import Diagnosis
from buildcheck.render import gate as terminal
from buildcheck.render.display import MAX_WIDTH
from buildcheck.render.page import Page


def annotations(gate: Gate) -> str:
    """Both kinds of blocking rule stop the job, so both are errors."""
    lines = []
    for rule in gate.rules:
        if rule.blocks:
            told = terminal.explained(rule).split("\n")
            parts = (terminal.inert(part).replace("%", "%25") for part in told)
            word = "failed" if rule.status == "fail" else "undecided"
            lines.append(f"::error title=buildcheck {rule.name} {word}::{'%0A'.join(parts)}\n")
    return "".join(lines)


def inert_json(text: str) -> str:
    """The same document. No line of it starts with "::", but a string could hold "##["."""
    return text.replace("##[", "#\\u0023[")


def step_summary(diagnosis: Diagnosis) -> str:
    """All of the target's text is in one fenced block, where Markdown reads nothing."""
    assert diagnosis.gate is not None
    screen = io.StringIO()
    terminal.show(Page(screen, MAX_WIDTH), diagnosis, verbose=False)
    text = re.sub(r"\x1b\[[\d;]*m", "", screen.getvalue())  # FORCE_COLOR is common in CI
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"\n### buildcheck: {diagnosis.gate.outcome}\n\n{fence}text\n{text}{fence}\n"
