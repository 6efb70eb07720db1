"""buildcheck profile-diff"""

import argparse
import re
import sys

from buildcheck.cli import options as shared
from buildcheck.errors import TargetError


def _batches(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"([1-9][0-9]{0,11}), ?([1-9][0-9]{0,11})", text)
    if not found:
        raise argparse.ArgumentTypeError("give two counts, as in 100,500")
    return int(found[1]), int(found[2])


def add_parser(commands: shared.Commands) -> None:
    summary = "compare two saved profiler dumps, operator by operator"
    parser = commands.add_parser(
        "profile-diff",
        help=summary,
        description=summary.capitalize() + ".",
        epilog="Each dump is the profiler's trace file, or what mx.profiler.dumps() printed as a "
        "table or as JSON. It may be cut off or gzipped; - reads standard input.",
    )
    add = parser.add_argument
    add("slow", metavar="SLOW", help="the dump of the slower run")
    add("fast", metavar="FAST", help="the dump of the faster run")
    add("--batches", type=_batches, metavar="SLOW,FAST",
        help="how many batches each dump holds (default: judge by the calls)")  # fmt: skip
    shared.add_output(parser)
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> None:
    from buildcheck.profiles import diff, dumps
    from buildcheck.render import documents, profile_diff
    from buildcheck.render.page import Page

    if options.slow == options.fast == "-":
        raise TargetError("standard input can be only one side; put the other's dump in a file")
    result = diff.compare(dumps.load(options.slow), dumps.load(options.fast), options.batches)
    if options.json:
        sys.stdout.write(documents.to_json(result))
    else:
        profile_diff.show(Page(), result, options.verbose)
