"""Builds the command line's parser from `commands.toml`. It imports no command."""

from __future__ import annotations

import argparse
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

import msgspec

from buildcheck.errors import BuildcheckError
from buildcheck.model import kernels
from buildcheck.model.facts import FEATURE_TITLES
from buildcheck.targets.options import GROUPS, Groups, Option
from buildcheck.version import __version__

ARGPARSE_KEYS = ("action", "help", "metavar", "dest", "nargs", "choices", "default", "required")


class Command(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Declares a command, or one of a command's actions."""

    summary: str
    more: str = ""  # follows the summary in the command's own --help
    epilog: str = ""  # may hold {features} and {kernels}
    run: str | None = None  # its MODULE:FUNCTION in this package
    options: tuple[str, ...] = ()  # names of groups, in the order of --help
    without: tuple[str, ...] = ()  # flags in those groups that it does not take
    actions: dict[str, Command] = {}


class _Table(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    commands: dict[str, Command]
    headings: dict[str, str]
    options: Groups


class _Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        # An abbreviation that works today would break when a later option shares its start.
        super().__init__(allow_abbrev=False, **settings)

    def error(self, message: str) -> NoReturn:
        raise BuildcheckError(f"{message}; see `{self.prog} --help`")


def _checked(option: Option, text: str) -> object:
    """Check a value so that argparse shows the message, which it hides for a ValueError."""
    try:
        return option.check(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def _add_option(section: argparse._ActionsContainer, option: Option) -> None:
    settings = {key: getattr(option, key) for key in ARGPARSE_KEYS if getattr(option, key)}
    if not option.is_switch:
        settings["type"] = partial(_checked, option)
    section.add_argument(*filter(None, [option.short, option.flag]), **settings)


def _fill(parser: argparse.ArgumentParser, command: Command, table: _Table) -> None:
    """Give a command's parser its options and its actions."""
    groups = GROUPS | table.options
    sections: dict[str | None, argparse._ActionsContainer] = {None: parser}
    for name in command.options:
        heading = table.headings.get(name)
        if heading not in sections:
            sections[heading] = parser.add_argument_group(heading)
        for option in groups[name]:
            if option.flag not in command.without:
                _add_option(sections[heading], option)
    parser.set_defaults(run=command.run)
    if command.actions:
        actions = parser.add_subparsers(title="actions", metavar="ACTION", required=True)
        for name, action in command.actions.items():
            _fill(actions.add_parser(name, help=action.summary), action, table)


def build() -> argparse.ArgumentParser:
    table = msgspec.toml.decode(Path(__file__).with_name("commands.toml").read_bytes(), type=_Table)
    families = (f"{family} ({', '.join(kernels.named(family))})" for family in kernels.FAMILIES)
    lists = {"features": ", ".join(FEATURE_TITLES), "kernels": "; ".join(families)}
    parser = _Parser(
        prog="buildcheck",
        description="Why is this Apache MXNet build slow, and what do I change?",
    )
    parser.add_argument("--version", action="version", version=f"buildcheck {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, command in table.commands.items():
        summary, epilog = command.summary, command.epilog.format(**lists)
        description = f"{summary[0].upper()}{summary[1:]}. {command.more}"
        its = commands.add_parser(name, help=summary, description=description, epilog=epilog)
        _fill(its, command, table)
    return parser
