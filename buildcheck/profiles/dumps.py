"""Opens a saved profile, and tells its form from what it holds."""

import codecs
import contextlib
import gzip
import io
import json
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from buildcheck import files
from buildcheck.errors import TargetError
from buildcheck.facts import pasted
from buildcheck.model.profile_diff import Dump, Form
from buildcheck.probes.core.limits import PastLimit
from buildcheck.probes.scripts import traces
from buildcheck.profiles import aggregates
from buildcheck.profiles.profile import Profile, from_trace

GZIP = b"\x1f\x8b"
WHAT_TO_GIVE = "give the file that MXNet's profiler wrote, or what mx.profiler.dumps() printed"
CUT_OFF = "is cut off or damaged; only the calls that it holds whole were read"


@dataclass(frozen=True)
class Saved:
    name: str
    form: Form
    profile: Profile
    remarks: tuple[str, ...] = ()  # each goes on from the file's name

    def summary(self) -> Dump:
        calls = round(sum(total.calls for total in self.profile.operators.values()))
        return Dump(self.name, self.form, self.profile.complete, calls, self.profile.seconds)


@contextlib.contextmanager
def _opened(path: str) -> Iterator[io.BufferedIOBase]:
    with files.opened(None if path == "-" else Path(path)) as file:
        yield gzip.GzipFile(fileobj=file) if file.peek(2).startswith(GZIP) else file


def _take(stream: io.BufferedIOBase, size: int) -> bytes:
    """That many bytes, or as many as a cut-off archive still gives."""
    taken = bytearray()
    with contextlib.suppress(EOFError, zlib.error, gzip.BadGzipFile):
        while len(taken) < size and (more := stream.read1(size - len(taken))):
            taken += more
    return bytes(taken)


def _trace(name: str, start: str, more: Callable[[int], str]) -> Saved:
    pending = [start]
    profile = from_trace(traces.reduce_stream(lambda n: pending.pop() if pending else more(n)))
    if not profile.operators:
        why = "" if profile.complete else " before it is cut off"
        raise TargetError(
            f"{name} is a trace with no MXNet operator in it{why}; profile with profile_all=True, "
            "and call mx.nd.waitall() before the profiler stops"
        )
    return Saved(name, "trace", profile, () if profile.complete else (CUT_OFF,))


def _pasted(name: str, data: bytes) -> Saved:
    if not data.strip():
        raise TargetError(f"{name} is empty; {WHAT_TO_GIVE}")
    if len(data) > pasted.LIMIT:
        raise TargetError(f"{name} is no trace, and over {pasted.LIMIT_MB} MB; {WHAT_TO_GIVE}")
    text = files.decode(data)
    if files.is_binary(text):
        raise TargetError(f"{name} holds no text; {WHAT_TO_GIVE}")
    found = aggregates.read(text)
    if not found:
        raise TargetError(f"{name} holds no operator times; {WHAT_TO_GIVE}")
    return Saved(name, found.form, found.profile, found.remarks)


def load(path: str) -> Saved:
    """`-` is standard input."""
    name = "standard input" if path == "-" else path
    try:
        with _opened(path) as stream:
            head = _take(stream, traces.CHUNK)
            # A trace is JSON, and may be too long to hold, so it is decoded as it comes.
            decode = codecs.getincrementaldecoder(json.detect_encoding(head))("replace").decode
            if traces.OPENING.search(start := decode(head)):
                return _trace(name, start, lambda size: decode(_take(stream, size)))
            return _pasted(name, head + _take(stream, pasted.LIMIT))
    except PastLimit as problem:
        raise TargetError(f"{name} {problem}; {WHAT_TO_GIVE}") from None
    except OSError as error:
        raise TargetError(f"cannot read {name} ({error.strerror}); {WHAT_TO_GIVE}") from error
