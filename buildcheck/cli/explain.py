"""buildcheck explain"""

import argparse
import difflib
import sys
from dataclasses import asdict

from buildcheck.cli import options as shared
from buildcheck.errors import BuildcheckError


def add_parser(commands: shared.Commands) -> None:
    summary = "say what a finding means, how it is proven and what to do"
    parser = commands.add_parser("explain", help=summary, description=summary.capitalize() + ".")
    parser.add_argument(
        "code", nargs="?", metavar="CODE", help="a finding's code (default: list all)"
    )
    parser.add_argument("--json", action="store_true", help="print one JSON document")
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> None:
    from buildcheck.causes import EXPLANATIONS
    from buildcheck.render.documents import to_json
    from buildcheck.render.page import Page

    page, found = Page(), EXPLANATIONS.get((options.code or "").lower())
    if options.code and not found:
        close = difflib.get_close_matches(options.code.lower(), EXPLANATIONS, n=1, cutoff=0.8)
        hint = f"did you mean {close[0]}?" if close else "`buildcheck explain` lists them"
        raise BuildcheckError(f"there is no finding code {options.code!r}; {hint}")
    if options.json:
        sys.stdout.write(
            to_json(asdict(found) if found else list(map(asdict, EXPLANATIONS.values())))
        )
    elif found:
        page.paragraph(f"{found.code}: {found.title}", style="bold")
        parts = {
            "Meaning:    ": found.meaning,
            "Experiment: ": found.proof,
            "What to do: ": found.remedy,
        }
        for label, text in parts.items():
            page.line()
            page.paragraph(text, label)
    else:
        for code, explanation in sorted(EXPLANATIONS.items()):
            page.paragraph(explanation.title, code.ljust(24))
