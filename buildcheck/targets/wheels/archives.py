"""Unpacks a wheel as pip would lay it out, refusing one that is unsafe or holds no MXNet."""

import hashlib
import shutil
import zipfile
import zlib
from pathlib import Path, PurePosixPath

from buildcheck.errors import TargetError
from buildcheck.facts.saved import ZIP_ENTRY

MAX_BYTES, MAX_UNPACKED_BYTES, MAX_MEMBERS = 4 << 30, 8 << 30, 50_000


def _refusal(wheel: Path, problem: str) -> TargetError:
    return TargetError(f"{wheel.name} {problem}; get a fresh copy of an MXNet wheel for Linux")


def sha256(path: Path) -> str:
    """Every wheel comes here first, so this is where one is refused that is too large to open."""
    if not path.is_file():
        raise _refusal(path, "is not a regular file")
    if path.stat().st_size > MAX_BYTES:
        raise _refusal(path, f"is over the limit of {MAX_BYTES >> 30} GB")
    digest, members = hashlib.sha256(), 0
    with path.open("rb") as stream:
        while block := stream.read(1 << 20):
            digest.update(block)
            members += block.count(ZIP_ENTRY)
            if members > MAX_MEMBERS:
                raise _refusal(path, f"is over the limit of {MAX_MEMBERS:,} files")
    return digest.hexdigest()


def _destination(member: str) -> PurePosixPath:
    path = PurePosixPath(member)
    # A wheel built from source keeps its library under NAME.data/data/mxnet.
    relocated = len(path.parts) > 2 and path.parts[0].endswith(".data")
    return PurePosixPath(*path.parts[2:]) if relocated else path


def unpack(wheel: Path, folder: Path) -> None:
    try:
        with zipfile.ZipFile(wheel) as archive:
            members = {_destination(m.filename): m for m in archive.infolist() if not m.is_dir()}
            if any(path.is_absolute() or ".." in path.parts for path in members):
                raise _refusal(wheel, "has a file that would land outside its folder")
            if sum(member.file_size for member in members.values()) > MAX_UNPACKED_BYTES:
                raise _refusal(wheel, f"unpacks to more than {MAX_UNPACKED_BYTES >> 30} GB")
            for needed in ("mxnet/libmxnet.so", "mxnet/__init__.py"):
                if PurePosixPath(needed) not in members:
                    raise _refusal(wheel, f"holds no {needed}")
            for path, member in members.items():
                (folder / path).parent.mkdir(parents=True, exist_ok=True)
                with archive.open(member) as source, (folder / path).open("wb") as copy:
                    shutil.copyfileobj(source, copy, 1 << 20)
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError) as error:
        raise _refusal(wheel, f"is damaged ({error})") from error
