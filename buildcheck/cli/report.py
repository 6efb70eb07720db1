"""Runs `buildcheck report`, which writes one redacted file."""

import argparse
import dataclasses
import os
import sys
from pathlib import Path

from buildcheck import files
from buildcheck.cli import options as shared
from buildcheck.cli import running
from buildcheck.diagnosis.run import diagnose, inspect
from buildcheck.errors import BuildcheckError
from buildcheck.facts.saved import SavedPick
from buildcheck.model.pick import Pick
from buildcheck.model.results import Diagnosis
from buildcheck.privacy import redaction, secrets
from buildcheck.progress import Progress
from buildcheck.render import formats, pick_terminal, terminal
from buildcheck.render.page import harmless
from buildcheck.targets import spec


def _check_usage(options: argparse.Namespace) -> None:
    on_gpu = options.device not in (None, "cpu")
    if options.no_measure and (options.kernels or options.thorough or on_gpu):
        raise BuildcheckError(
            "--no-measure times nothing; leave it out, or --kernels, --thorough and --device"
        )
    for name in ("workload", "model", "module", "command"):
        if options.no_measure and getattr(options, name):
            raise BuildcheckError(f"--no-measure times nothing; leave it out, or --{name}")


def _result(options: argparse.Namespace, progress: Progress) -> Diagnosis | Pick:
    request = dataclasses.replace(shared.request(options), for_others=True)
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
    return (inspect if facts_only else diagnose)(request, progress)


def run(options: argparse.Namespace) -> None:
    output = Path(os.path.expanduser(options.output))
    suffix = formats.suffix_of(output)
    files.check_writable(output, shared.inputs(options))
    _check_usage(options)
    result = running.result(options, lambda progress: _result(options, progress))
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
