"""Decodes the user's text files, and writes output files whole or not at all."""

import contextlib
import os
import re
import shutil
import tempfile
import uuid
from collections.abc import Iterable
from pathlib import Path

from buildcheck.errors import BuildcheckError

DETECTED = 10 << 20  # a long log's one check mark may come at its end
NOT_TEXT = re.compile(r"[\x00-\x06\x0e-\x19\x1c-\x1f]")
SAMPLE, MOSTLY_TEXT = 65536, 0.03


def decode(data: bytes) -> str:
    import chardet  # here, since a run on a live build needs none of it

    found = chardet.detect(data, encoding_era=chardet.EncodingEra.MODERN_WEB, max_bytes=DETECTED)
    # It names no encoding for a log that is full of colours and progress bars.
    return data.decode(found["encoding"] or "utf-8", "replace")


def is_binary(text: str) -> bool:
    sample = text[:SAMPLE]
    return len(NOT_TEXT.findall(sample)) > MOSTLY_TEXT * len(sample)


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
