"""Keeps an earlier JUnit file from standing for a check that came to no verdict."""

import argparse
import contextlib
import os
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from buildcheck.errors import BuildcheckError

Inputs = Sequence[str | Path | None]

UNFINISHED = "buildcheck check was stopped before it came to a verdict"
START = re.compile(rb"\s*(<\?xml[^>]*>\s*)?<testsuite")


def named_in(words: Sequence[str]) -> tuple[Path | None, Inputs]:
    """Find the --junit file and any word that may name an input, even if the rest cannot parse."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--junit", type=Path, nargs="?")
    found, others = parser.parse_known_args(words if "check" in words[:1] else [])
    return found.junit, [*others, *(word.partition("=")[2] for word in others)]


def _may_be_replaced(path: Path) -> bool:
    """Accept only a JUnit file or a new .xml, since a slip can put any word after --junit."""
    if not path.is_file():
        return path.suffix == ".xml"
    with path.open("rb") as stream:
        return bool(START.match(stream.read(1024)))


def write_error(path: Path, inputs: Inputs, message: str = UNFINISHED) -> None:
    from buildcheck import files

    with contextlib.suppress(OSError, BuildcheckError):  # it must not hide why the check ended
        names = (os.path.expanduser(name) for name in inputs if name and path.exists())
        if _may_be_replaced(path) and not any(
            os.path.exists(n) and path.samefile(n) for n in names
        ):
            if path.is_file():
                os.truncate(path, 0)  # this works on a full disk, and in a read-only folder
            from buildcheck.render import gate_junit

            files.check_writable(path)
            files.write_atomically(path, gate_junit.no_verdict(message))


@contextlib.contextmanager
def never_stale(path: Path | None, inputs: Inputs, scrub: Callable[[str], str]) -> Iterator[None]:
    """If the block raises, replace the JUnit file with one that holds the error."""
    try:
        yield
    except BaseException as error:
        asked_for_help = isinstance(error, SystemExit) and not error.code
        if path and not asked_for_help:
            said = str(error) if isinstance(error, Exception) else ""
            write_error(path, inputs, scrub(said) or UNFINISHED)
        raise
