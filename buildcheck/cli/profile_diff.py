"""Runs `buildcheck profile-diff`, which compares two saved profiler dumps."""

import argparse

from buildcheck.cli import options as shared
from buildcheck.errors import TargetError
from buildcheck.profiles import diff, dumps
from buildcheck.render import profile_diff


def run(options: argparse.Namespace) -> None:
    if options.slow == options.fast == "-":
        raise TargetError("standard input can be only one side; put the other's dump in a file")
    result = options.secrets.way_out(
        lambda _: diff.compare(dumps.load(options.slow), dumps.load(options.fast), options.batches)
    )
    shared.output(result, options, profile_diff.show)
