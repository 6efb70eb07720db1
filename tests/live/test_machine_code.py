"""The shape of loops as the compiler really writes them. Nothing here is run."""

import platform
import re
import subprocess

import pytest

from buildcheck.facts.machine_code import Shape, shape
from tests import compiling
from tests.support import need_program

pytestmark = [
    pytest.mark.quick,
    pytest.mark.skipif(platform.machine() != "x86_64", reason="compiles x86-64 code"),
]

SCALE = """
extern "C" void hot(float *__restrict out, const float *__restrict in, float by) {
    for (int i = 0; i < 4096; i++) out[i] = -in[i] * by + 1;
}"""
GATHER = """
extern "C" void hot(int *out, const int *in, int rows, int n) {
    for (int i = 0; i < n; i++) out[i] = in[i / rows + i % rows * n];
}"""


def loop_windows(library):
    """One for each instruction of the function's loop, as samples would fall."""
    command = [need_program("objdump"), "--disassemble=hot", "--insn-width=16", library]
    listing = subprocess.check_output(command, text=True)
    rows = re.findall(r"(?m)^ +([0-9a-f]+):\t([0-9a-f ]+)\t(.*)", listing)
    code = b"".join(bytes.fromhex(row[1]) for row in rows)
    addresses = [int(row[0], 16) for row in rows]
    [(first, last)] = [
        (int(jump[1], 16), address)
        for address, row in zip(addresses, rows, strict=True)
        if (jump := re.match(r"j\w+ +([0-9a-f]+)", row[2])) and int(jump[1], 16) < address
    ]
    return [(code[at - addresses[0] :][:64], 10) for at in addresses if first <= at <= last]


@pytest.mark.parametrize(
    ("source", "flags", "expected"),
    [
        (SCALE, "-O0", Shape(0, unoptimised=True)),
        (SCALE, "-Og", Shape(0)),
        (SCALE, "-Os -fno-omit-frame-pointer", Shape(0)),
        (SCALE, "-O3 -mavx2 -fno-tree-vectorize", Shape(0)),
        (SCALE, "-O3", Shape(128)),
        (SCALE, "-O3 -mavx2 -mfma", Shape(256)),
        (SCALE, "-O3 -mavx512f -mprefer-vector-width=512", Shape(512)),
        (GATHER, "-O0", Shape(0, unoptimised=True)),
        (GATHER, "-O3", Shape(0)),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_a_compiled_loop_has_the_shape_of_its_flags(tmp_path, source, flags, expected):
    library = compiling.library(tmp_path / "libhot.so", source, *flags.split())
    assert shape(loop_windows(library), "x86_64") == expected
