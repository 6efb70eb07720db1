"""Runs `buildcheck inspect`, which shows a build's facts and times nothing."""

import argparse

from buildcheck.cli import options as shared
from buildcheck.cli import running
from buildcheck.diagnosis.run import inspect
from buildcheck.render import terminal


def run(options: argparse.Namespace) -> None:
    request = shared.request(options)
    result = running.result(options, lambda progress: inspect(request, progress))
    shared.output(result, options, terminal.show_inspection)
