"""Runs `buildcheck fleet`, whose exit status says whether the nodes are alike."""

import argparse

from buildcheck.cli import options as shared
from buildcheck.cli import running
from buildcheck.fleet.run import FleetRequest, compare
from buildcheck.render import fleet
from buildcheck.targets import from_options

EXIT_STATUS = {"alike": 0, "differ": 1, "undecided": 3}


def run(options: argparse.Namespace) -> int:
    given = shared.given(options)
    fields = from_options.fields_of(FleetRequest, given)
    request = FleetRequest(**fields, access=from_options.access(given))
    result = running.result(options, lambda progress: compare(request, progress))
    shared.output(result, options, fleet.show)
    return EXIT_STATUS[result.verdict]
