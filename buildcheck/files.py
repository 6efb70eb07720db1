"""Opens and decodes the user's text files, and writes output files whole or not at all."""

import contextlib
import io
import os
import re
import select
import shutil
import sys
import tempfile
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import cast

from buildcheck.errors import BuildcheckError, TargetError
from buildcheck.probes.core import limits

DETECTED = 10 << 20  # a long log's one check mark may come at its end
NOT_TEXT = re.compile(r"[\x00-\x06\x0e-\x19\x1c-\x1f]")
SAMPLE, MOSTLY_TEXT = 65536, 0.03
WRITER_SECONDS = 1.0


def _open_pipe(path: str, flags: int) -> int:
    """A plain open would wait for ever on a named pipe that no program writes to."""
    descriptor = os.open(path, flags | os.O_NONBLOCK)
    select.select([descriptor], [], [], WRITER_SECONDS)
    os.set_blocking(descriptor, True)
    return descriptor


@contextlib.contextmanager
def opened(path: Path | None) -> Iterator[io.BufferedReader]:
    """A file or a pipe, or standard input for None."""
    if path is None:
        if sys.stdin is None or sys.stdin.isatty():
            raise TargetError("nothing is piped to standard input; pipe it in, or name a file")
        yield cast(io.BufferedReader, sys.stdin.buffer)
        return
    piped = path.is_fifo()
    with open(path, "rb", opener=_open_pipe if piped else None) as stream:
        if piped and not stream.peek(1):  # or a failed program would pass for an empty policy
            raise TargetError(f"nothing is piped to {path}; check the program that writes to it")
        yield stream


def read(path: Path, limit: int) -> bytes:
    """Raises `limits.PastLimit` if there are more bytes than that."""
    with opened(path) as stream:
        data = stream.read(limit + 1)
    limits.check_size(len(data), limit)
    return data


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
        tempfile.TemporaryFile(dir=os.path.dirname(os.path.realpath(path))).close()
    except OSError as error:
        raise _refusal(path, error.strerror) from error


def write_atomically(path: Path, content: str | bytes) -> None:
    final = Path(os.path.realpath(path))
    unfinished = final.with_name(f".buildcheck-{uuid.uuid4().hex}")  # its own may be too long
    try:
        with unfinished.open("xb") as stream:
            if final.exists():
                with contextlib.suppress(OSError, AttributeError):  # root leaves it its owner's
                    os.chown(unfinished, final.stat().st_uid, final.stat().st_gid)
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
