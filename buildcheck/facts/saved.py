"""Opens the results that buildcheck wrote."""

import functools
import io
import json
import math
import zipfile
import zlib
from pathlib import Path

import msgspec

from buildcheck import files
from buildcheck.errors import TargetError
from buildcheck.facts import saved_text
from buildcheck.model.pick import Pick
from buildcheck.model.results import Diagnosis
from buildcheck.probes.core import limits

FORMAT_VERSION = 1
MAX_BYTES, MAX_VALUES, MAX_MEMBERS = 32 << 20, 500_000, 1000
ZIP, ZIP_ENTRY = (b"PK\x03\x04", b"PK\x05\x06"), b"PK\x01\x02"
NEXT_STEP = "give a .json or .zip that `buildcheck report` or --json wrote"
# Other compression methods can unpack without limit, however few bytes are read.
BOUNDED_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)


class SavedPick(TargetError):
    """Raised for a saved result of `pick`, which names no one build. Only `report` uses it."""

    def __init__(self, name: str, pick: Pick) -> None:
        super().__init__(
            f"{name} is a result of pick, not one build; give it to `buildcheck report`"
        )
        self.pick = pick


def resembles(data: bytes) -> bool:
    """Tell whether data looks like a saved result, for input with no file name, such as a pipe."""
    start = data[:4096].replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xfe\xff \t\r\n")
    if start.startswith(b"{"):
        return b'"format_version"' in data.translate(None, b"\0")
    return data.startswith(ZIP)


def _unzipped(data: bytes) -> bytes:
    limits.check_size(len(data), MAX_BYTES)
    if data.count(ZIP_ENTRY) > MAX_MEMBERS:  # opening it would list them all
        raise limits.PastLimit(f"is over the limit of {MAX_MEMBERS:,} files")
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        # A repacked archive may have a folder, and macOS's "._" metadata files.
        members = [
            member
            for member in archive.infolist()
            if member.filename.lower().endswith(".json") and "/._" not in f"/{member.filename}"
        ]
        if len(members) != 1:
            raise ValueError(f"it holds {len(members)} .json files, not one")
        if members[0].compress_type not in BOUNDED_METHODS:
            raise ValueError("it is packed with another method than deflate")
        with archive.open(members[0]) as stream:
            return stream.read(MAX_BYTES + 1)


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"it holds the number {text[:20]}")
    return number


def _converted(data: bytes, name: str) -> Diagnosis:
    # Unlike msgspec's parser, this one takes a BOM, UTF-16 and lone surrogates.
    loads = functools.partial(json.loads, parse_float=_finite, parse_constant=_finite)
    document = limits.json_within(loads, data, MAX_BYTES, MAX_VALUES)
    version = document.get("format_version") if isinstance(document, dict) else None
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise TargetError(
            f"{name} has format_version {version}, and this buildcheck reads only "
            f"{FORMAT_VERSION}; upgrade buildcheck"
        )
    saved_text.add_values(document)
    if version and "candidates" in document:
        raise SavedPick(name, msgspec.convert(document, Pick))
    return msgspec.convert(document, Diagnosis)


def parse(data: bytes, name: str) -> Diagnosis:
    try:
        return _converted(_unzipped(data) if data.startswith(ZIP) else data, name)
    except limits.PastLimit as problem:
        raise TargetError(f"{name} {problem} for a saved result; {NEXT_STEP}") from None
    # RuntimeError: an encrypted archive.
    except (
        ValueError, RuntimeError, EOFError, msgspec.MsgspecError, zipfile.BadZipFile, zlib.error
    ) as error:  # fmt: skip
        why = " ".join(str(error).split())[:200] or "it is cut short"
        raise TargetError(f"{name} is no saved result ({why}); {NEXT_STEP}") from error


def load(path: Path) -> Diagnosis:
    try:
        with files.opened(path) as stream:
            return parse(stream.read(MAX_BYTES + 1), str(path))
    except OSError as error:
        raise TargetError(f"cannot read {path} ({error.strerror or error}); {NEXT_STEP}") from error
