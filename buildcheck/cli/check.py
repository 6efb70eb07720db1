"""buildcheck check"""

from buildcheck.cli import options as shared


def add_parser(commands: shared.Commands) -> None:
    summary = "stop a broken or slow build before it ships"
    parser = commands.add_parser("check", help=summary, description=summary.capitalize() + ".")
    shared.add_sides(parser)
