"""Runs `buildcheck collector`, which writes the probes as one file."""

import argparse
import os
import shlex
import sys
from pathlib import Path

from buildcheck import files
from buildcheck.fleet import script
from buildcheck.render.page import harmless


def run(options: argparse.Namespace) -> None:
    if options.output == "-":
        sys.stdout.write(script.text())
        return
    output = Path(os.path.expanduser(options.output))
    files.check_writable(output)
    files.write_atomically(output, script.text())
    there = f"python {shlex.quote(output.name)} > node.txt"
    advice = f"On the node, run `{there}`; then here, `buildcheck inspect node.txt`."
    print(harmless(f"Wrote {output}. {advice}"), file=sys.stderr)
