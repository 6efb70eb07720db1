"""Writes the collector: the probes, what to ask with them and what to keep quiet, as one file."""

import json
import re
from typing import Any

from buildcheck import __version__
from buildcheck.facts import collected, survey
from buildcheck.model import variables
from buildcheck.privacy import secrets, vocabulary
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


def _for_python_2(pattern: str) -> str:
    """It has no flags for a part of a pattern."""

    def either_case(found: re.Match[str]) -> str:
        return "".join(f"[{letter.lower()}{letter.upper()}]" for letter in found[1])

    return re.sub(r"\(\?i:(\w+)\)", either_case, pattern)


def privacy_rules() -> dict[str, Any]:
    """For `probes/core/scrubbing.py`."""
    return {
        "allowed": sorted(variables.ALLOW_LIST),
        "named_prefixes": variables.SPEED_PREFIXES + variables.CLUSTER_PREFIXES,
        "harmless_name": f"(?:{secrets.HARMLESS_NAME.pattern})$",
        "secret_name": f"(?i){secrets.SECRET_NAME.pattern}",
        "version": f"(?:{secrets.VERSION.pattern})$",
        "shapes": [_for_python_2(shape.pattern) for shape in secrets.SHAPES],
        "words": sorted(vocabulary.PATH_WORDS | vocabulary.OTHER_WORDS),
        "switch_words": secrets.SWITCH_WORDS,
        "shortest_secret": secrets.SHORTEST_SECRET,
        "shortest_value": secrets.SHORTEST_VALUE,
        "removed": secrets.REMOVED,
    }


def _literal(text: str) -> str:
    """Line for line, so that whoever is asked to run it can read it."""
    return "(\n" + "".join(f" {line!a}\n" for line in text.splitlines(keepends=True)) + ")"


def text() -> str:
    settings = {
        "questions": survey.questions(),
        "talkative": survey.TALKATIVE,
        "cluster_prefixes": variables.CLUSTER_PREFIXES,
        "privacy": privacy_rules(),
    }
    parts = [OPENING, f"SETTINGS = {json.dumps(settings)!a}", "SOURCES = {}"]
    parts += [f"SOURCES[{name!a}] = {_literal(code)}" for name, code in sorted(sources().items())]
    return "\n".join([*parts, CLOSING])
