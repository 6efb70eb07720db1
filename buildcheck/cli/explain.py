"""Runs `buildcheck explain`, which describes one finding code or lists them all."""

import argparse
import difflib
import sys

from buildcheck.errors import BuildcheckError
from buildcheck.model.causes import every_cause
from buildcheck.render.documents import to_json
from buildcheck.render.page import Page

LABELS = {"meaning": "Meaning:    ", "proof": "Experiment: ", "remedy": "What to do: "}


def run(options: argparse.Namespace) -> None:
    explanations = {
        code: {"code": code, **{key: getattr(cause, key) for key in ("title", *LABELS)}}
        for code, cause in every_cause().items()
    }
    page, found = Page(), explanations.get((options.code or "").lower())
    if options.code and not found:
        close = difflib.get_close_matches(options.code.lower(), explanations, n=1, cutoff=0.8)
        hint = f"did you mean {close[0]}?" if close else "`buildcheck explain` lists them"
        raise BuildcheckError(f"there is no finding code {options.code!r}; {hint}")
    if options.json:
        sys.stdout.write(to_json(found or list(explanations.values())))
    elif found:
        page.paragraph(f"{found['code']}: {found['title']}", style="bold")
        for key, label in LABELS.items():
            page.line()
            page.paragraph(found[key], label)
    else:
        for code, explanation in sorted(explanations.items()):
            page.paragraph(explanation["title"], code.ljust(24))
