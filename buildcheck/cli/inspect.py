"""buildcheck inspect"""

import argparse

from buildcheck.cli import options as shared


def add_parser(commands: shared.Commands) -> None:
    summary = "show what a build has and how it differs from the official wheel, without timing"
    parser = commands.add_parser("inspect", help=summary, description=summary.capitalize() + ".")
    shared.add_sides(parser)
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> None:
    from buildcheck.diagnosis.run import inspect
    from buildcheck.render import terminal
    from buildcheck.render.progress import showing_progress

    with showing_progress() as progress:
        result = inspect(shared.given(options).request(), progress)
    shared.output(result, options, terminal.show_inspection)
