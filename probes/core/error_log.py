"""Has another Python note each of MXNet's errors in a file, whether or not it catches them.

This file's text also runs by itself, as part of a sitecustomize. So it imports no sibling.
"""
import os

MYPY = False
if MYPY:
    from typing import Any, List

LOG_NAME, RECOVERED = "errors", b"recovered"
RESULTS = ("MXNDArraySyncCopyToCPU", "MXNDArrayWaitToRead", "MXNDArrayWaitAll", "MXNDArraySave")


def log_errors(folder, but_in=0):
    # type: (str, int) -> None
    """A result that follows an error is noted too. The process `but_in` notes nothing."""
    import ctypes
    find, failing = ctypes.CDLL.__getitem__, []  # type: Any, List[bool]

    def note(line):
        # type: (bytes) -> None
        try:
            with open(os.path.join(folder, LOG_NAME), "ab") as stream:
                stream.write(line + b"\n")
        except (IOError, OSError):
            pass  # it has become another user

    def after_error(said, function, arguments):
        # type: (Any, Any, Any) -> Any
        if isinstance(said, bytes) and os.getpid() != but_in:
            failing[:] = [True]
            note(said[-4000:].replace(b"\n", b"\0"))
        return said

    def after_result(status, function, arguments):
        # type: (int, Any, Any) -> int
        if failing and not status:
            del failing[:]
            note(RECOVERED)
        return status

    def watched(library, name):
        # type: (Any, str) -> Any
        function = find(library, name)
        if name == "MXGetLastError":
            function.errcheck = after_error
        elif name in RESULTS and not but_in:
            function.errcheck = after_result
        return function
    ctypes.CDLL.__getitem__ = watched  # type: ignore[method-assign]


class ErrorLog(object):
    def __init__(self, folder):
        # type: (str) -> None
        self.path, self.read_bytes = os.path.join(folder, LOG_NAME), 0

    def take(self):
        # type: () -> List[bytes]
        """The entries since the last call: an error's text, or RECOVERED."""
        if not os.path.exists(self.path) or os.path.getsize(self.path) == self.read_bytes:
            return []
        with open(self.path, "rb") as stream:
            stream.seek(self.read_bytes)
            lines = stream.read().split(b"\n")[:-1]
        self.read_bytes += sum(len(line) + 1 for line in lines)
        return [line.replace(b"\0", b"\n") for line in lines]
