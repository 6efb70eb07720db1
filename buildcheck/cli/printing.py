"""Keeps the exit status when the output is cut short, for commands that answer by their status."""

import contextlib
import os
import sys
from collections.abc import Iterator


@contextlib.contextmanager
def reader_may_leave() -> Iterator[None]:
    """A reader that leaves early, as `head` does, must not change the status."""
    try:
        yield
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except SystemExit as leaving:
        if leaving.code != 1:  # which is how rich answers a broken pipe
            raise
