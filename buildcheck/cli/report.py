"""buildcheck report"""

import argparse
import dataclasses
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from buildcheck.cli import options as shared
from buildcheck.errors import BuildcheckError

if TYPE_CHECKING:
    from buildcheck.model.pick import Pick
    from buildcheck.model.results import Diagnosis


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
    for name in ("workload", "model", "module", "command"):
        if options.no_measure and getattr(options, name):
            raise BuildcheckError(f"--no-measure times nothing; leave it out, or --{name}")


def _result(options: argparse.Namespace) -> "Diagnosis | Pick":
    from buildcheck.diagnosis.run import diagnose, inspect
    from buildcheck.facts.saved import SavedPick
    from buildcheck.model.results import Diagnosis
    from buildcheck.render.progress import showing_progress
    from buildcheck.targets import spec

    request = dataclasses.replace(shared.given(options).request(), for_others=True)
    try:
        record = request.record(spec.parse(request.target))
    except SavedPick as saved:
        if request.against or request.workload or request.kernels or request.env:
            raise BuildcheckError(
                "a result of pick is written as it is; leave out what says how to time"
            ) from None
        return saved.pick
    # `diagnose` gives a saved result back with its timings, and measures nothing.
    facts_only = options.no_measure and not isinstance(record, Diagnosis)
    with showing_progress() as progress:
        return (inspect if facts_only else diagnose)(request, progress)


def run(options: argparse.Namespace) -> None:
    from buildcheck import files
    from buildcheck.model.pick import Pick
    from buildcheck.privacy import redaction, secrets
    from buildcheck.render import formats, pick_terminal, terminal
    from buildcheck.render.page import harmless

    output = Path(os.path.expanduser(options.output))
    suffix = formats.suffix_of(output)
    files.check_writable(output, shared.inputs(options))
    _check_usage(options)
    result = secrets.scrubbed(_result(options), [])  # a saved result may have been edited
    if not options.no_redact:
        result = redaction.redacted(result)
    files.write_atomically(output, formats.exported(result, suffix))

    removed = f"Removed: {', '.join(result.redacted) or 'nothing'}."
    kept = options.no_redact and set(result.redacted) <= {secrets.KIND}
    advice = "Names and paths are kept." if kept else "Read it before you share it."
    print(harmless(f"Wrote {output}. {removed} {advice}"), file=sys.stderr)
    if options.json or options.verbose:
        if isinstance(result, Pick):
            shared.output(result, options, pick_terminal.show)
        else:
            shared.output(result, options, terminal.show_diagnosis)
