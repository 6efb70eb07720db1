"""What sampled instructions look like: how wide they are, and how they were optimised."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from buildcheck.model.hotspots import VectorBits

try:
    import iced_x86
except ImportError:  # it is published for x86 alone
    iced_x86 = None  # type: ignore[assignment]

MIN_SAMPLES = 8
MAJORITY = 0.6
# Compilers use these on single numbers too: to clear a register, change a sign, or select.
ANY_WIDTH = re.compile(r"V?(P?(XOR|AND|OR)|P?BLEND|P?UNPCK|P?SHUF|P?BROADCAST|CVTPS2PD|CVTPD2PS)")
# Unoptimised code keeps every variable in its frame, and so needs few registers.
FRAME_SHARE_ABOVE, SPARE_SHARE_BELOW = 0.3, 0.05
SPARE_REGISTER = re.compile(r"R1[0-5]|[XYZ]MM([4-9]|\d\d)")
REGISTER_BITS: dict[str, VectorBits] = {"XMM": 128, "YMM": 256, "ZMM": 512}
# Two ways to clear a register, and two ways each to count and to align the stack.
IDIOMS = {
    "plain zero": r"mov (e..|r\d+d),0",
    "xor zero": r"xor (\w+),\1",
    "short": r"(inc|dec) .*|push r(ax|cx|dx|si|di|8|9|10|11)",
    "quick": r"(add|sub) .*,1|sub rsp,8",
}


@dataclass(frozen=True)
class Shape:
    vector_bits: VectorBits | None = None  # 0 is scalar; None is unknown, or a mixture
    unoptimised: bool = False


@cache
def _names(enumeration: Any) -> dict[int, str]:
    return {number: name for name, number in vars(enumeration).items() if name.isupper()}


def _decode(code: bytes) -> list[Any]:
    """Up to the end of the loop or the function, since what follows may never run."""
    flow = iced_x86.FlowControl
    found = []
    start = 1 << 32  # so that a jump backwards does not wrap around
    for instruction in iced_x86.Decoder(64, code, ip=start):
        if instruction.is_invalid:
            break
        found.append(instruction)
        if instruction.flow_control == flow.CONDITIONAL_BRANCH:
            if instruction.near_branch_target <= instruction.ip:
                break
        elif instruction.flow_control not in (flow.NEXT, flow.CALL, flow.INDIRECT_CALL):
            break
    return found


def _registers(instruction: Any) -> list[str]:
    operands = [instruction.op_register(index) for index in range(instruction.op_count)]
    used = (*operands, instruction.memory_base, instruction.memory_index)
    return [_names(iced_x86.Register)[register] for register in used]


def _mnemonic(instruction: Any) -> str:
    return _names(iced_x86.Mnemonic)[instruction.mnemonic]


def _touches_memory(instruction: Any) -> bool:
    kinds = [instruction.op_kind(index) for index in range(instruction.op_count)]
    return iced_x86.OpKind.MEMORY in kinds and _mnemonic(instruction) not in ("LEA", "NOP")


def _touches_data(instruction: Any) -> bool:
    """Memory other than a constant or a spilled register."""
    base = _names(iced_x86.Register)[instruction.memory_base]
    return _touches_memory(instruction) and base not in ("RSP", "RIP")


def _width(instruction: Any) -> VectorBits | None:
    """None unless it works on numbers in the vector registers."""
    bits = [REGISTER_BITS[name[:3]] for name in _registers(instruction) if name[1:3] == "MM"]
    mnemonic = _mnemonic(instruction)
    if not bits or ANY_WIDTH.match(mnemonic):
        return None
    size = iced_x86.MemorySizeInfo(instruction.memory_size)
    if "MOV" in mnemonic and not _touches_data(instruction):
        return None
    return max(bits) if size.is_packed or size.size >= 16 else 0


def _window_width(instructions: Sequence[Any]) -> VectorBits | None:
    widths = [width for width in map(_width, instructions) if width is not None]
    if widths:
        return max(widths) if widths.count(0) <= len(widths) / 2 else 0
    # Counting and jumping alone tell nothing: vector loops end that way too.
    integer_work = any(
        _touches_data(one) or _mnemonic(one) in ("DIV", "IDIV", "IMUL") for one in instructions
    )
    in_vector_registers = any(name[1:3] == "MM" for one in instructions for name in _registers(one))
    return 0 if integer_work and not in_vector_registers else None


def _vector_bits(windows: Sequence[tuple[list[Any], int]]) -> VectorBits | None:
    votes: Counter[VectorBits] = Counter()
    for instructions, samples in windows:
        if (width := _window_width(instructions)) is not None:
            votes[width] += samples
    if votes.total() < max(MIN_SAMPLES, sum(samples for _, samples in windows) / 5):
        return None
    width, samples = votes.most_common(1)[0]
    return width if samples >= MAJORITY * votes.total() else None


def _uses_frame(instruction: Any) -> bool:
    if instruction.memory_base == iced_x86.Register.RBP:
        below = instruction.memory_displacement >= 1 << 63
        return bool(below and instruction.memory_index == iced_x86.Register.NONE)
    mnemonic, registers = _mnemonic(instruction), _registers(instruction)
    return mnemonic == "LEAVE" or (mnemonic == "MOV" and registers[:2] == ["RBP", "RSP"])


def _unoptimised(windows: Sequence[tuple[list[Any], int]]) -> bool:
    total = frame = spare = 0
    for instructions, samples in windows:
        for instruction in instructions:
            total += samples
            if _uses_frame(instruction):
                frame += samples
            if any(map(SPARE_REGISTER.match, _registers(instruction))):
                spare += samples
    return frame > FRAME_SHARE_ABOVE * total and spare < SPARE_SHARE_BELOW * total


def shape(windows: Sequence[tuple[bytes, int]], architecture: str | None) -> Shape:
    """Each window is the code from a sampled address on, and the number of samples there."""
    if iced_x86 is None or architecture != "x86_64":
        return Shape()
    decoded = [(found, samples) for code, samples in windows if (found := _decode(code))]
    if sum(samples for _, samples in decoded) < MIN_SAMPLES:
        return Shape()
    return Shape(_vector_bits(decoded), _unoptimised(decoded))


def idioms(openings: Iterable[bytes]) -> Counter[str]:
    """How often x86-64 functions begin with each of `IDIOMS`."""
    counts: Counter[str] = Counter()
    for code in openings if iced_x86 else ():
        for instruction in _decode(code):
            if instruction.segment_prefix == iced_x86.Register.FS:
                break  # the stack protector's code is the same at every level
            text = str(instruction)
            counts.update(name for name, pattern in IDIOMS.items() if re.fullmatch(pattern, text))
    return counts
