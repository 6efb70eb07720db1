"""The entry point. Each command is a module with `add_parser`, and imports its work lazily."""

import argparse
import importlib
import os
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

from buildcheck import __version__
from buildcheck.cli import streams
from buildcheck.errors import BuildcheckError
from buildcheck.model import limits
from buildcheck.probes.core import host

USAGE_ERROR, INTERRUPTED = 2, 130
COMMANDS = (
    "diagnose", "pick", "inspect", "check", "report", "fleet", "profile_diff", "explain", "demo",
    "collector", "references", "cache",
)  # fmt: skip


class _Parser(argparse.ArgumentParser):
    def __init__(self, **settings: object) -> None:
        # An abbreviation that works today would break when a later option shares its start.
        super().__init__(allow_abbrev=False, **settings)  # type: ignore[arg-type]

    def error(self, message: str) -> NoReturn:
        raise BuildcheckError(f"{message}; see `{self.prog} --help`")


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="buildcheck",
        description="Why is this Apache MXNet build slow, and what do I change?",
    )
    parser.add_argument("--version", action="version", version=f"buildcheck {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name in COMMANDS:  # imported only now, so that Ctrl-C meanwhile is handled
        importlib.import_module(f"{__name__}.{name}").add_parser(commands)
    return parser


def _parse(words: list[str]) -> argparse.Namespace:
    """With --workload or --module, the words after `--` are the script's own."""
    end = words.index("--") if "--" in words else len(words)
    if not any(word.partition("=")[0] in ("--workload", "--module") for word in words[:end]):
        return build_parser().parse_args(words)
    options, unknown = build_parser().parse_known_args(words[:end])
    if unknown:
        raise BuildcheckError(f"buildcheck has no {unknown[0]}; the script's arguments go after --")
    options.workload_args = words[end + 1 :]
    return options


def _fail(message: str, words: Sequence[str]) -> int:
    from buildcheck.privacy.secrets import scrubbed_error
    from buildcheck.render.page import harmless

    print(f"buildcheck: {harmless(scrubbed_error(message, words))}", file=sys.stderr)
    return USAGE_ERROR


def _run(words: list[str]) -> int:
    # A stray random.py in the working folder or on PYTHONPATH is for the diagnosis to name.
    sys.path.insert(0, os.path.dirname(os.__file__))
    in_force = host.limits()  # now, while a file can still be opened
    try:
        options = _parse(words)
        return options.run(options) or 0
    except BuildcheckError as error:
        return _fail(str(error), words)
    except KeyboardInterrupt:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        print("buildcheck: interrupted", file=sys.stderr)
        return INTERRUPTED
    except (OSError, MemoryError, ImportError, RuntimeError, SystemError) as error:
        if refusal := limits.refusal(f"{error!r} {error}", in_force):
            print(f"buildcheck: {refusal}", file=sys.stderr)  # `_fail` would import more
            return USAGE_ERROR
        if not isinstance(error, OSError):
            raise
        return _fail(f"{error}; check the path, its permissions and the free space", words)


def main(arguments: Sequence[str] | None = None) -> int:
    for ending in (signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM)):
        if signal.getsignal(ending) != signal.SIG_IGN:  # as under nohup
            signal.signal(ending, lambda number, _: sys.exit(128 + number))  # so that we tidy up
    with streams.unfailing():
        return _run(list(sys.argv[1:] if arguments is None else arguments))
