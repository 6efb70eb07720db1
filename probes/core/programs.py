"""Tells an interpreter that may not be run from one that is not there."""
import os

from . import scratch
from .hints import Iterable, Optional

PYTHON_NAMES = ("python", "python3", "python2")


def is_program(path):
    # type: (str) -> bool
    return os.path.isfile(path) and os.access(path, os.X_OK)


def is_script(path):
    # type: (str) -> bool
    try:
        with open(path, "rb") as stream:
            return stream.read(2) == b"#!"
    except (IOError, OSError):
        return False


def refusal(paths):
    # type: (Iterable[str]) -> Optional[str]
    """Why the first of these files that exists may not be run, and what to do about it."""
    path = next(iter(filter(os.path.isfile, paths)), None)
    if path is None or is_program(path):
        return None
    real = os.path.realpath(path)
    name = "%s, a link to %s," % (path, real) if os.path.islink(path) else path
    if scratch.forbids_libraries(real):
        return "%s lies on a file system that is mounted noexec; move it to another" % name
    return "%s has no execute permission; give it that with chmod +x" % name
