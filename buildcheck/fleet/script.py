"""Writes the collector: one file with the probes, their questions and the rules for secrets."""

import json

from buildcheck.facts import collected, survey
from buildcheck.privacy import secrets
from buildcheck.targets.machines.machine import sources
from buildcheck.version import __version__

OPENING = f'''#!/usr/bin/env python
{collected.SCRIPT_MARK} {__version__}
"""Prints the facts of this machine's MXNet, for buildcheck to read elsewhere.

    python THIS_FILE > node.txt      here, with the Python that runs MXNet (2.7 or 3)
    buildcheck inspect node.txt      anywhere

It needs nothing installed, uses no network and leaves no file. --help lists its options.
"""
import os
import sys
'''
CLOSING = """
if __name__ == "__main__":
    # A stray json.py beside this file must not break the probes.
    if sys.path[0] == os.path.dirname(os.path.realpath(sys.argv[0])):
        del sys.path[0]
    bootstrap = {}
    exec(SOURCES["bootstrap"], bootstrap)
    bootstrap["main"](SOURCES, "collector")
"""


def _literal(text: str) -> str:
    """Write text as a Python literal, line by line, so that whoever runs it can read it."""
    return "(\n" + "".join(f" {line!a}\n" for line in text.splitlines(keepends=True)) + ")"


def text() -> str:
    settings = {"questions": survey.questions(), "privacy": secrets.RULES}
    parts = [OPENING, f"SETTINGS = {json.dumps(settings)!a}", "SOURCES = {}"]
    parts += [f"SOURCES[{name!a}] = {_literal(code)}" for name, code in sorted(sources().items())]
    return "\n".join([*parts, CLOSING])
