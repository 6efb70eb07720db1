"""buildcheck report"""

import argparse
import dataclasses
import os
import sys
from pathlib import Path

from buildcheck.cli import options as shared
from buildcheck.errors import BuildcheckError


def add_parser(commands: shared.Commands) -> None:
    summary = "write everything that an issue needs to one redacted file"
    parser = commands.add_parser("report", help=summary, description=summary.capitalize() + ".")
    add = parser.add_argument
    add("-o", "--output", type=Path, required=True, metavar="FILE",
        help="a .md to paste, a .html to read, a .json, or a .zip of all three")  # fmt: skip
    add("--no-measure", action="store_true", help="facts only; time nothing")
    add("--no-redact", action="store_true", help="keep names and paths (never secrets)")
    shared.add_sides(parser)
    shared.add_timing(parser)
    shared.add_depth(parser)
    parser.set_defaults(run=run)


def _check_usage(options: argparse.Namespace) -> None:
    if options.no_measure and (options.kernels or options.thorough or options.device != "cpu"):
        raise BuildcheckError(
            "--no-measure times nothing; leave it out, or --kernels, --thorough and --device"
        )
    if options.no_measure and (options.workload or options.model):
        raise BuildcheckError("--no-measure times nothing; leave it out, or --workload and --model")


def run(options: argparse.Namespace) -> None:
    from buildcheck import files
    from buildcheck.diagnosis.run import diagnose, inspect
    from buildcheck.model.results import Diagnosis
    from buildcheck.privacy import redaction, secrets
    from buildcheck.render import formats, terminal
    from buildcheck.render.page import harmless
    from buildcheck.render.progress import showing_progress
    from buildcheck.targets import spec

    output = Path(os.path.expanduser(options.output))
    suffix = formats.suffix_of(output)
    files.check_writable(output, shared.inputs(options))
    _check_usage(options)
    request = dataclasses.replace(shared.given(options).request(), for_others=True)
    # `diagnose` gives a saved result back with its timings, and measures nothing.
    target = spec.parse(request.target)
    facts_only = options.no_measure and not isinstance(request.record(target), Diagnosis)
    with showing_progress() as progress:
        result = (inspect if facts_only else diagnose)(request, progress)
    result = secrets.scrubbed(result, [])  # a saved result may have been edited
    if not options.no_redact:
        result = redaction.redacted(result)
    files.write_atomically(output, formats.exported(result, suffix))

    removed = f"Removed: {', '.join(result.redacted) or 'nothing'}."
    kept = options.no_redact and set(result.redacted) <= {secrets.KIND}
    advice = "Names and paths are kept." if kept else "Read it before you share it."
    print(harmless(f"Wrote {output}. {removed} {advice}"), file=sys.stderr)
    if options.json or options.verbose:
        shared.output(result, options, terminal.show_diagnosis)
