"""Linux calls that Python's standard library lacks, at least in 2.7."""
import ctypes
import os

from .hints import Any

O_PATH = 0o10000000
PR_SET_NO_NEW_PRIVS = 38


def call(name, *arguments):
    # type: (str, *Any) -> int
    """Call the C library, and raise its error."""
    encode = getattr(os, "fsencode", str)
    result = getattr(ctypes.CDLL(None, use_errno=True), name)(
        *[encode(value) if isinstance(value, str) else value for value in arguments])
    if result < 0:
        number = ctypes.get_errno()
        raise OSError(number, "%s: %s" % (name, os.strerror(number)))
    return result
