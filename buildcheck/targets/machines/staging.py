"""Cuts a file or folder into the pieces that `probes/core/scratch.py` puts together."""

import base64
import zlib
from collections.abc import Iterator
from pathlib import Path

PIECE_BYTES = 2 << 20


def _files(root: Path) -> list[Path]:
    if not root.is_dir():
        return [root]
    headers = root / "mxnet/include"  # a thousand files that nothing reads at run time
    return [
        path
        for path in sorted(root.rglob("*"))
        if path.is_file() and path.suffix != ".pyc" and not path.is_relative_to(headers)
    ]


def _pieces(path: Path) -> Iterator[bytes]:
    with path.open("rb") as stream:
        yield stream.read(PIECE_BYTES)  # even if empty, so that the file is made
        yield from iter(lambda: stream.read(PIECE_BYTES), b"")


def batches(root: Path, deflate: bool) -> Iterator[list[tuple[str, str]]]:
    """Names from the root's own down, each with text to append. Text survives any channel."""
    batch, size = [], 0
    for path in _files(root):
        name = path.relative_to(root.parent).as_posix()
        for piece in _pieces(path):
            packed = zlib.compress(piece, 1) if deflate else piece
            batch.append((name, base64.b64encode(packed).decode("ascii")))
            size += len(piece)
            if size >= PIECE_BYTES:
                yield batch
                batch, size = [], 0
    yield batch
