"""Has Linux note where one thread runs, at fixed steps of its CPU time, with perf_event_open.

It asks for user space only, which needs no privilege.
"""
import ctypes
import errno
import mmap
import os
import platform
import struct

from ..core.hints import List, Tuple

SYSTEM_CALL = {"x86_64": 298, "aarch64": 241}
SOFTWARE, CPU_CLOCK = 1, 0
WITH_ADDRESS, WITH_TIME, WITH_COUNT = 1, 4, 16
EXCLUDE_KERNEL, EXCLUDE_HYPERVISOR = 1 << 5, 1 << 6
CLOSE_ON_EXEC, SAMPLE_RECORD = 8, 9
HEAD, TAIL = 1024, 1032  # where the first page keeps the ends of the ring
RING = 2 * mmap.PAGESIZE


def open_event(thread, period):
    # type: (int, int) -> int
    if platform.machine() not in SYSTEM_CALL or ctypes.sizeof(ctypes.c_long) != 8:
        raise OSError(errno.ENOSYS, os.strerror(errno.ENOSYS))
    attributes = struct.pack("IIQQQQQ16x", SOFTWARE, 64, CPU_CLOCK, period,
                             WITH_ADDRESS | WITH_TIME | WITH_COUNT, 0,
                             EXCLUDE_KERNEL | EXCLUDE_HYPERVISOR)
    any_cpu, no_group, word = -1, -1, ctypes.c_long
    descriptor = ctypes.CDLL(None, use_errno=True).syscall(
        word(SYSTEM_CALL[platform.machine()]), ctypes.create_string_buffer(attributes),
        word(thread), word(any_cpu), word(no_group), word(CLOSE_ON_EXEC))
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return descriptor


class Event(object):
    def __init__(self, thread, period):
        # type: (int, int) -> None
        """`period` is in nanoseconds."""
        self.period, self.tail, self.counted = period, 0, 0
        descriptor = open_event(thread, period)
        try:
            self.memory = mmap.mmap(descriptor, mmap.PAGESIZE + RING)
        finally:
            os.close(descriptor)  # the mapping keeps the event

    def close(self):
        # type: () -> None
        self.memory.close()

    def take(self):
        # type: () -> List[Tuple[int, int, bool]]
        """The new samples: the step of the clock, the address, and whether it was in the kernel.

        A step that ends in the kernel leaves no record. It shows in the next record's CPU time,
        and is given that record's address.
        """
        head = struct.unpack("Q", self.memory[HEAD:HEAD + 8])[0]
        if head == self.tail:
            return []
        ring, samples = self.memory[mmap.PAGESIZE:] * 2, []  # a record may wrap around
        while self.tail < head:
            kind, _, size = struct.unpack_from("IHH", ring, self.tail % RING)
            if kind == SAMPLE_RECORD:
                address, at, counted = struct.unpack_from("QQQ", ring, self.tail % RING + 8)
                steps = (counted - self.counted + self.period // 2) // self.period
                self.counted = counted
                samples += [(at // self.period - back, address, back > 0) for back in range(steps)]
            self.tail += size or RING
        self.memory[TAIL:TAIL + 8] = struct.pack("Q", self.tail)
        return samples
