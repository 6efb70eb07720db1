"""buildcheck fleet"""

import argparse
import sys

from buildcheck.cli import options as shared
from buildcheck.targets.values import matching

EXIT_STATUS = {"alike": 0, "differ": 1, "undecided": 3}
NODE_COUNT = shared.argument_type(matching("[1-9][0-9]{0,4}", "16", int))
JOB_COUNT = shared.argument_type(matching("[1-9][0-9]?|1[0-9]{2}", "32 (at most 199)", int))


def add_parser(commands: shared.Commands) -> None:
    summary = "find the nodes that differ from the rest, and how"
    parser = commands.add_parser(
        "fleet",
        help=summary,
        description=summary.capitalize() + ". Exits 0 if all are alike, 1 if not, "
        "and 3 if that cannot be decided.",
    )
    add = parser.add_argument
    add("targets", nargs="*", metavar="TARGET",
        help="ssh:HOST, a log that holds collectors' output, or any other TARGET")  # fmt: skip
    add("--hostfile", metavar="FILE", help="hosts for ssh, as MXNet's launcher or MPI lists them")
    add("--hostfile-numbers", choices=("ports", "slots"), help="what N is in its HOST:N lines")
    add("--python", help="the interpreter on each host or image, and for a wheel or a tree")
    add("--measure", action="store_true", help="time each node briefly, to find a throttled one")
    add("--expect", type=NODE_COUNT, metavar="N",
        help="count it against the fleet if fewer nodes than this are found")  # fmt: skip
    add("--jobs", type=JOB_COUNT, metavar="N",
        help="how many nodes to examine at once (default: 8)")  # fmt: skip
    add("--timeout", type=shared.TYPES["timeout"], metavar="SECONDS",
        help="when an import or a kernel counts as hung (default: 120)")  # fmt: skip
    shared.add_offline(parser)
    shared.add_output(parser)
    shared.add_places(parser)
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> int:
    from buildcheck.fleet.run import DEFAULT_JOBS, FleetRequest, compare
    from buildcheck.render import documents, fleet
    from buildcheck.render.page import Page
    from buildcheck.render.progress import showing_progress
    from buildcheck.targets.request import DEFAULT_TIMEOUT

    request = FleetRequest(
        targets=options.targets,
        hostfile=options.hostfile,
        hostfile_numbers=options.hostfile_numbers,
        python=options.python,
        measure=options.measure,
        expect=options.expect or 0,
        jobs=options.jobs or DEFAULT_JOBS,
        timeout=options.timeout or DEFAULT_TIMEOUT,
        offline=options.offline,
        access=shared.given(options).access(),
    )
    with showing_progress() as progress:
        result = compare(request, progress)
    if options.json:
        sys.stdout.write(documents.to_json(result))
    else:
        fleet.show(Page(), result, options.verbose)
    return EXIT_STATUS[result.verdict]
