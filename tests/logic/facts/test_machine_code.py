import pytest

from buildcheck.facts import machine_code
from buildcheck.facts.machine_code import Shape, shape

MULSS, MULPS = bytes.fromhex("f30f59c1"), bytes.fromhex("0f59c1")
VMULPS_256 = bytes.fromhex("c5fc59c1")
CLEAR_AND_COPY = bytes.fromhex("660fefc0 0f57c9 0f28d0")  # pxor, xorps, movaps between registers
LOOP_END = bytes.fromhex("4883c010 4839d0 75e0")  # add, cmp, jne backwards
RETURN = b"\xc3"


@pytest.mark.parametrize(
    ("windows", "bits"),
    [
        ([(CLEAR_AND_COPY + MULSS, 50)], 0),
        ([(MULSS + LOOP_END + MULPS * 8, 50)], 0),
        ([(MULSS + RETURN + MULPS * 8, 50)], 0),
        ([(MULPS, 20), (LOOP_END + MULSS * 8, 60)], 128),
        ([(VMULPS_256, 90), *[(MULSS, 1)] * 10], 256),
        ([(bytes.fromhex("0f1006 0f1107"), 50)], 128),  # a copy, with movups
        ([(bytes.fromhex("0f290424") + MULSS, 50)], 0),  # a register saved on the stack
        ([(MULPS, 50), (MULSS, 50)], None),
        ([(MULPS, 3)], None),
        ([(bytes.fromhex("f3a4") + RETURN, 50)], None),  # rep movsb
        ([(b"", 50), (b"\xff\xff", 50), (MULPS[:2], 50)], None),
        ([], None),
    ],
)
def test_the_width_is_that_of_the_work_where_the_samples_fell(windows, bits):
    assert shape(windows, "x86_64") == Shape(bits)


@pytest.mark.parametrize("architecture", ["aarch64", "i386", None])
def test_other_architectures_are_unknown(architecture):
    assert shape([(MULPS, 50)], architecture) == Shape()


def test_without_the_disassembler_nothing_is_known(monkeypatch):
    monkeypatch.setattr(machine_code, "iced_x86", None)
    assert shape([(MULPS, 50)], "x86_64") == Shape()
