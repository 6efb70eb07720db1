"""Writes the user's output files whole, or not at all."""

import contextlib
import os
import shutil
import tempfile
import uuid
from collections.abc import Iterable
from pathlib import Path

from buildcheck.errors import BuildcheckError


def _refusal(path: Path, why: str | None) -> BuildcheckError:
    return BuildcheckError(f"cannot write {path} ({why}); name a file in a writable folder")


def check_writable(path: Path, inputs: Iterable[str | Path | None] = ()) -> None:
    """So that a bad path is refused before a minute of measuring, and no input is written over."""
    try:
        for read in map(os.path.expanduser, map(str, filter(None, inputs))):
            if os.path.exists(read) and path.exists() and path.samefile(read):
                raise BuildcheckError(f"{path} is also an input; name another file to write")
        if path.exists() and not path.is_file():
            raise _refusal(path, "it is not a regular file")
        if path.exists() and not os.access(path, os.W_OK):
            raise _refusal(path, "it is read-only")
        tempfile.TemporaryFile(dir=path.resolve().parent).close()
    except OSError as error:
        raise _refusal(path, error.strerror) from error


def write_atomically(path: Path, content: str | bytes) -> None:
    final = path.resolve()
    unfinished = final.with_name(f".buildcheck-{uuid.uuid4().hex}")  # its own may be too long
    try:
        with unfinished.open("xb") as stream:
            if final.exists():
                shutil.copymode(final, unfinished)  # a private file stays private
            stream.write(content.encode() if isinstance(content, str) else content)
            stream.flush()
            os.fsync(stream.fileno())
        unfinished.replace(final)
    except OSError as error:
        raise _refusal(path, error.strerror) from error
    finally:
        with contextlib.suppress(OSError):
            unfinished.unlink()
