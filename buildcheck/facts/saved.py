"""Opens the results that buildcheck wrote."""

import json
import math
import zipfile
import zlib
from pathlib import Path

import msgspec

from buildcheck.errors import TargetError
from buildcheck.model.results import Diagnosis

FORMAT_VERSION = 1
MAX_BYTES = 32 << 20
NEXT_STEP = "give a .json or .zip that `buildcheck report` or --json wrote"
# The other methods unpack without a bound, however little is asked for.
BOUNDED_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)


def _unzipped(path: Path) -> bytes:
    with zipfile.ZipFile(path) as archive:
        # One that was packed again may have a folder, and macOS's "._" twins.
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


def _read(path: Path) -> bytes:
    if path.suffix.lower() == ".zip" and path.stat().st_size <= MAX_BYTES:
        return _unzipped(path)
    with path.open("rb") as stream:
        return stream.read(MAX_BYTES + 1)


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"it holds the number {text[:20]}")
    return number


def _parse(data: bytes, path: Path) -> Diagnosis:
    if len(data) > MAX_BYTES:
        raise ValueError(f"it is larger than {MAX_BYTES >> 20} MiB")
    # Unlike msgspec's parser, this one takes a BOM, UTF-16 and lone surrogates.
    document = json.loads(data, parse_float=_finite, parse_constant=_finite)
    version = document.get("format_version") if isinstance(document, dict) else None
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise TargetError(
            f"{path} has format_version {version}, and this buildcheck reads only "
            f"{FORMAT_VERSION}; upgrade buildcheck"
        )
    return msgspec.convert(document, Diagnosis)


def load(path: Path) -> Diagnosis:
    try:
        return _parse(_read(path), path)
    except OSError as error:
        raise TargetError(f"cannot read {path} ({error.strerror or error}); {NEXT_STEP}") from error
    # RuntimeError: an encrypted archive, or JSON that is nested too deeply.
    except (
        ValueError, RuntimeError, EOFError, msgspec.MsgspecError, zipfile.BadZipFile, zlib.error
    ) as error:  # fmt: skip
        why = " ".join(str(error).split())[:200] or "it is cut short"
        raise TargetError(f"{path} is no saved result ({why}); {NEXT_STEP}") from error
