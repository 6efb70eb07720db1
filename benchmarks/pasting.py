"""Reading pasted text at 1 MB and at 10 MB. Linear time gives a ratio of 10."""

import contextlib
import re
import time
from pathlib import Path

from benchmarks.running import heading, row
from buildcheck.errors import TargetError
from buildcheck.facts import pasted

EVIDENCE = b"\n\nmake USE_CUDA=1 USE_BLAS=openblas\n"
# What a text starts with, and what is then repeated.
TEXTS = {
    "prose": ("", "My own build trains more slowly than the wheel, and I cannot see why.\n\n"),
    "a training log": ("", "2024-03-02 09:15:01 INFO Epoch[3] Batch [20] Speed: 199.2 samples/s\n"),
    "one word": ("", "a"),
    "one line of spaces": ("a", " "),
    "line ends": ("a", "\n"),
    "one make line": ("make", " USE_CUDA=1"),
    "make, over and over": ("", "make "),
    "open quotes": ("", "cmake -DUSE_BLAS=\"'$( "),
    "open tags and comments": ("", "<details <!-- &amp"),
    "nested quotes": ("", "> "),
    "check marks": ("", "\u2714 CUDA, "),
    "errors": ("", "OSError: a:b:c: undefined\n"),
    "crashes": ("", "Segmentation fault\n"),
    "versions": ("", "MXNet 1.5.0 mxnet==1.5.0 "),
    "headings": ("", "-----MXNet Info-----\nLibrary : [\n"),
}


def _seconds(path: Path, start: str, unit: str, megabytes: int) -> float:
    repeats = (megabytes * 10**6 - len(EVIDENCE)) // len(unit.encode())
    path.write_bytes((start + unit * repeats).encode() + EVIDENCE)
    started = time.process_time()
    with contextlib.suppress(TargetError):
        pasted.read(path, None, path.read_bytes())
    return time.process_time() - started


def run(folder: Path, only: str = "") -> None:
    path = folder / "pasted.txt"
    _seconds(path, *TEXTS["prose"], 0)  # the first read compiles the patterns
    heading("Text", "CPU seconds, 1 MB", "CPU seconds, 10 MB", "Ratio")
    for title, (start, unit) in TEXTS.items():
        if re.search(only, title):
            small, large = (_seconds(path, start, unit, size) for size in (1, 10))
            row(title, f"{small:.2f}", f"{large:.1f}", f"{large / small:.1f}")
