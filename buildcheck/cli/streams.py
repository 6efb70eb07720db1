"""Keeps a failed write to stdout or stderr from ending a command or changing its exit status."""

import contextlib
import errno
import io
import os
import select
import sys
from collections.abc import Iterator
from typing import Any

from buildcheck.render.display import ascii_locale

NOBODY_READS = (errno.EPIPE, errno.ECONNRESET, errno.EBADF)


class _Output(io.FileIO):
    """Drops everything from its first failure on, so that what did arrive has no hole."""

    failure: OSError | None = None

    def write(self, data: Any) -> int:
        while self.failure is None:
            try:
                if (written := super().write(data)) is not None:
                    return written
                select.select([], [self], [])  # some CI runners hand us a non-blocking pipe
            except OSError as error:
                self.failure = error
        return len(data)


def _fill_closed_descriptors() -> None:
    """Open /dev/null for each closed standard stream, or a later file would get its output."""
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)


def _as_text(output: _Output, original: io.TextIOWrapper | None) -> io.TextIOWrapper:
    # The C locale says nothing of other bytes, so a path goes out as the UTF-8 that it came in as.
    encoding = "utf-8" if original is None or ascii_locale() else original.encoding
    errors = (
        "surrogateescape" if (output.fileno(), encoding) == (1, "utf-8") else "backslashreplace"
    )
    return io.TextIOWrapper(io.BufferedWriter(output), encoding, errors, line_buffering=True)


@contextlib.contextmanager
def unfailing() -> Iterator[None]:
    if sys.stdout is not sys.__stdout__:  # a caller in this process collects the output
        yield
        return
    _fill_closed_descriptors()
    answer, remarks = _Output(1, "w", closefd=False), _Output(2, "w", closefd=False)
    stdout, stderr = _as_text(answer, sys.__stdout__), _as_text(remarks, sys.__stderr__)
    with contextlib.redirect_stdout(stdout), contextlib.redirect_stderr(stderr):
        try:
            yield
        finally:
            stdout.flush()
            if answer.failure and answer.failure.errno not in NOBODY_READS:
                why = answer.failure.strerror
                print(
                    f"buildcheck: the output is cut short ({why}); send it elsewhere", file=stderr
                )
            stderr.flush()
