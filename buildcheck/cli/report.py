"""buildcheck report"""

from buildcheck.cli import options as shared


def add_parser(commands: shared.Commands) -> None:
    summary = "write everything that an issue needs to one redacted file"
    parser = commands.add_parser("report", help=summary, description=summary.capitalize() + ".")
    shared.add_sides(parser)
