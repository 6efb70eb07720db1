"""buildcheck collector"""

from buildcheck.cli import options as shared


def add_parser(commands: shared.Commands) -> None:
    pass
