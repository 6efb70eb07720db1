"""Finds what this processor offers, and the instruction that raised SIGILL."""
import ctypes
import json
import mmap
import os
import platform
import signal
import struct

from ..core.hints import Any, List, Optional
from ..core.protocol import encoded
from . import live

MARK = "@illegal-instruction "
# void cpuid(unsigned leaf, unsigned out[4]), for x86-64.
CPUID = (b"\x53\x89\xf8\x31\xc9\x0f\xa2"  # push rbx; eax = leaf; ecx = 0; cpuid
         b"\x89\x06\x89\x5e\x04\x89\x4e\x08\x89\x56\x0c\x5b\xc3")  # store all four; pop rbx; ret
ALIGN_STACK, LOAD_RAX, CALL_RAX = b"\x48\x83\xe4\xf0", b"\x48\xb8", b"\xff\xd0"
EBX, ECX, EDX = 1, 2, 3
BITS = {
    (1, ECX): {0: "sse3", 9: "ssse3", 12: "fma", 19: "sse4_1", 20: "sse4_2", 22: "movbe",
               23: "popcnt", 28: "avx", 29: "f16c"},
    (1, EDX): {25: "sse", 26: "sse2"},
    (7, EBX): {3: "bmi1", 5: "avx2", 8: "bmi2", 16: "avx512f"},
    (0x80000001, ECX): {6: "sse4a"},
}
SA_SIGINFO, SI_USER = 4, 0
CODE_IN_SIGINFO, ADDRESS_IN_SIGINFO, LONGEST_INSTRUCTION = 8, 16, 15
Handler = ctypes.CFUNCTYPE(None, ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)
installed = []  # type: List[Any]


class Action(ctypes.Structure):
    _fields_ = [("handler", ctypes.c_void_p), ("mask", ctypes.c_char * 128),
                ("flags", ctypes.c_int), ("restorer", ctypes.c_void_p)]


def executable(code):
    # type: (bytes) -> int
    """Put machine code in an executable page, and return its address."""
    page = mmap.mmap(-1, len(code), prot=mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC)
    page.write(code)
    installed.append(page)
    return ctypes.addressof(ctypes.c_char.from_buffer(page))


def offered():
    # type: () -> Optional[List[str]]
    """Ask the processor for its instruction sets. Under an emulator, /proc/cpuinfo misleads."""
    if platform.machine() != "x86_64":
        return None
    cpuid = ctypes.CFUNCTYPE(None, ctypes.c_uint, ctypes.c_void_p)(executable(CPUID))

    def registers(leaf):
        # type: (int) -> List[int]
        values = (ctypes.c_uint * 4)()
        cpuid(leaf, values)
        return list(values)
    return sorted(name for (leaf, register), names in BITS.items()
                  if leaf <= registers(leaf & 0x80000000)[0]
                  for bit, name in names.items() if registers(leaf)[register] >> bit & 1)


def end(library, code):
    # type: (Optional[str], bytes) -> None
    found = {"library": library, "code": encoded(code)}
    os.write(2, ("\n" + MARK + json.dumps(found) + "\n").encode("ascii"))
    os._exit(1)


def report(number, info, context):
    # type: (int, int, int) -> None
    if ctypes.c_int.from_address(info + CODE_IN_SIGINFO).value == SI_USER:
        end(None, b"")  # kill() sent it, so no instruction is at fault
    address = ctypes.c_void_p.from_address(info + ADDRESS_IN_SIGINFO).value or 0
    for row in live.mappings():
        low, high = [int(edge, 16) for edge in row[0].split("-")]
        if low <= address < high:
            code = ctypes.string_at(address, min(LONGEST_INSTRUCTION, high - address))
            end(row[5] if len(row) > 5 else None, code)
    os._exit(1)


def trap():
    # type: () -> None
    """From now on, an illegal instruction is written to the log before the process ends."""
    installed.append(Handler(report))
    address = ctypes.cast(installed[-1], ctypes.c_void_p).value
    if platform.machine() == "x86_64":  # qemu 7 enters a handler with the stack misaligned
        address = executable(ALIGN_STACK + LOAD_RAX + struct.pack("<Q", address) + CALL_RAX)
    action = Action(handler=address, flags=SA_SIGINFO)
    ctypes.CDLL(None).sigaction(int(signal.SIGILL), ctypes.byref(action), None)
