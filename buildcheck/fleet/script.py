"""Writes the collector: the probes, what to ask with them and what to keep quiet, as one file."""

import json

from buildcheck import __version__
from buildcheck.facts import collected, survey
from buildcheck.privacy import secrets
from buildcheck.targets.machines.machine import sources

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
    """Line for line, so that whoever is asked to run it can read it."""
    return "(\n" + "".join(f" {line!a}\n" for line in text.splitlines(keepends=True)) + ")"


def text() -> str:
    settings = {"questions": survey.questions(), "privacy": secrets.RULES}
    parts = [OPENING, f"SETTINGS = {json.dumps(settings)!a}", "SOURCES = {}"]
    parts += [f"SOURCES[{name!a}] = {_literal(code)}" for name, code in sorted(sources().items())]
    return "\n".join([*parts, CLOSING])
