"""Runs `buildcheck check`, and reports its gate to the terminal, to JUnit and to GitHub."""

import argparse
import os
import sys

from buildcheck import files
from buildcheck.cli import junit, running
from buildcheck.cli import options as shared
from buildcheck.gate import policy
from buildcheck.gate.run import check
from buildcheck.model.results import Diagnosis
from buildcheck.render import documents, gate, gate_github, gate_junit

EXIT_STATUS = {"pass": 0, "fail": 1, "undecided": 3}


def _in_github_actions() -> bool:
    return os.environ.get("GITHUB_ACTIONS") == "true"


def _append_summary(result: Diagnosis) -> None:
    if _in_github_actions() and (path := os.environ.get("GITHUB_STEP_SUMMARY")):
        try:
            with open(path, "a", encoding="utf-8") as summary:
                summary.write(gate_github.step_summary(result))
        except OSError as error:
            print(f"buildcheck: no step summary was written ({error.strerror})", file=sys.stderr)


def _print(result: Diagnosis, options: argparse.Namespace) -> None:
    assert result.gate is not None
    if options.json:
        sys.stdout.write(gate_github.inert_json(documents.to_json(result)))
    else:
        shared.output(result, options, gate.show)
    if _in_github_actions():  # the runner reads both streams
        (sys.stderr if options.json else sys.stdout).write(gate_github.annotations(result.gate))


def run(options: argparse.Namespace) -> int:
    inputs = [*shared.inputs(options), options.baseline, options.policy]
    with junit.never_stale(options.junit, inputs, options.secrets.removed):
        flags = {key: getattr(options, key.replace("-", "_")) for key in policy.READERS}
        wanted = policy.resolve(flags, options.policy)
        inputs += [wanted.against, wanted.baseline, wanted.file]
        if options.junit:
            files.check_writable(options.junit, inputs)
            junit.write_error(options.junit, inputs)  # SIGKILL would leave no time for it
        request = shared.request(options)
        result = running.result(options, lambda progress: check(request, wanted, progress))
        if options.junit:
            files.write_atomically(options.junit, gate_junit.document(result))
    assert result.gate is not None
    _append_summary(result)
    _print(result, options)
    return EXIT_STATUS[result.gate.outcome]
