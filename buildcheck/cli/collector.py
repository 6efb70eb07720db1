"""buildcheck collector"""

import argparse
import sys
from pathlib import Path

from buildcheck.cli import options as shared


def add_parser(commands: shared.Commands) -> None:
    summary = "write the probes as one file, for machines that cannot be reached"
    parser = commands.add_parser(
        "collector",
        help=summary,
        description=summary.capitalize() + ". It runs on Python 2.7 or 3 with nothing installed, "
        "and what it prints is a TARGET.",
    )
    parser.add_argument("-o", "--output", required=True, metavar="FILE", help="- for stdout")
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> None:
    import os
    import shlex

    from buildcheck import files
    from buildcheck.fleet import script
    from buildcheck.render.page import harmless

    if options.output == "-":
        sys.stdout.write(script.text())
        return
    output = Path(os.path.expanduser(options.output))
    files.check_writable(output)
    files.write_atomically(output, script.text())
    there = f"python {shlex.quote(output.name)} > node.txt"
    advice = f"On the node, run `{there}`; then here, `buildcheck inspect node.txt`."
    print(harmless(f"Wrote {output}. {advice}"), file=sys.stderr)
