"""Decodes the user's text files, and writes output files whole or not at all."""

import contextlib
import os
import shutil
import tempfile
import uuid
from collections.abc import Iterable
from pathlib import Path

from buildcheck.errors import BuildcheckError

# Left to choose among all code pages, the library takes some UTF-8 feature lists for Korean or
# Cyrillic, and their check marks are lost. The rest of what we read is ASCII, which these keep.
# cp1257 has the quotes and dashes of cp1252, but cannot be mistaken for UTF-8 with a check mark.
NARROW = ["utf_8", "latin_1", "cp1257"]
MARKED = ["utf_16", "utf_32"]  # by a byte-order mark
# Tried only on data with many NULs: the library takes short or coloured ASCII for these too.
UNMARKED = ["utf_16_le", "utf_16_be"]


def decode(data: bytes) -> str | None:
    """None if it is binary, or text in an encoding that cannot be told."""
    import charset_normalizer  # here, since a run on a live build needs none of it

    best = charset_normalizer.from_bytes(
        data,
        cp_isolation=MARKED + (UNMARKED if data.count(0) > len(data) / 10 else NARROW),
        threshold=1,  # the usual one refuses logs for their symbols; a higher one misreads colours
        preemptive_behaviour=False,  # a "coding:" line may be part of what was pasted
    ).best()
    return None if best is None else str(best)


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
