"""Runs the command line. It imports only the command that is asked for, so --help is quick."""

import argparse
import os
import pkgutil
import signal
import sys
from collections.abc import Sequence

from buildcheck.cli import junit, streams
from buildcheck.errors import BuildcheckError
from buildcheck.model import limits
from buildcheck.probes.core import host

USAGE_ERROR, INTERRUPTED = 2, 130


def _parse(words: list[str]) -> argparse.Namespace:
    """Parse the arguments. With --workload or --module, those after `--` go to the script."""
    from buildcheck.cli import parser  # only now, so that Ctrl-C meanwhile is handled

    end = words.index("--") if "--" in words else len(words)
    if not any(word.partition("=")[0] in ("--workload", "--module") for word in words[:end]):
        return parser.build().parse_args(words)
    options, unknown = parser.build().parse_known_args(words[:end])
    if unknown:
        raise BuildcheckError(f"buildcheck has no {unknown[0]}; the script's arguments go after --")
    options.workload_args = words[end + 1 :]
    return options


def _without_secrets(message: str, words: Sequence[str]) -> str:
    from buildcheck.privacy.secrets import scrubbed_error

    return scrubbed_error(message, words)


def _fail(message: str, words: Sequence[str]) -> int:
    from buildcheck.render.page import harmless

    print(f"buildcheck: {harmless(_without_secrets(message, words))}", file=sys.stderr)
    return USAGE_ERROR


def _run(words: list[str]) -> int:
    # A stray random.py in the working folder or on PYTHONPATH is for the diagnosis to name.
    sys.path.insert(0, os.path.dirname(os.__file__))
    in_force = host.limits()  # now, while a file can still be opened
    try:
        with junit.never_stale(*junit.named_in(words), lambda text: _without_secrets(text, words)):
            options = _parse(words)
            from buildcheck.privacy.secrets import Secrets

            options.secrets = Secrets(words)
            run = pkgutil.resolve_name(f"{__name__}.{options.run}")
        return run(options) or 0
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
