"""Reads from /proc which threads of another process run, and where each has stopped."""
import os
import platform

from ..core.hints import List, Optional, Tuple

# The system calls in which a thread waits, by what it waits for.
WAITS = {
    "x86_64": {"sleep": (35, 230), "thread": (24, 61, 202, 247),
               "input": (0, 7, 17, 19, 23, 43, 45, 47, 232, 270, 271, 281, 288)},
    "aarch64": {"sleep": (101, 115), "thread": (95, 98, 124, 260),
                "input": (22, 63, 65, 67, 72, 73, 202, 207, 212, 242)},
}.get(platform.machine(), {})
SELECT = {"x86_64": (23, 270), "aarch64": (72,)}.get(platform.machine(), ())
RESTART = {"x86_64": 219, "aarch64": 128}.get(platform.machine())
OWN_CODE, SYSTEM = "code", "system"


def read(pid, thread, name):
    # type: (int, int, str) -> bytes
    descriptor = os.open("/proc/%d/task/%d/%s" % (pid, thread, name), os.O_RDONLY)
    try:
        return os.read(descriptor, 1024)
    finally:
        os.close(descriptor)


def of(pid):
    # type: (int) -> List[int]
    try:
        return sorted(int(name) for name in os.listdir("/proc/%d/task" % pid))
    except OSError:
        return []  # it has ended


class Status(object):
    """Raises OSError if the thread has ended. The times are in the clock's ticks."""

    def __init__(self, pid, thread):
        # type: (int, int) -> None
        fields = read(pid, thread, "stat").rpartition(b")")[2].split()
        self.running = fields[0] == b"R"  # or ready to, so a busy machine does not look like sleep
        self.faults = int(fields[7]) + int(fields[9])
        self.user, self.system = int(fields[11]), int(fields[12])


def position(pid, thread):
    # type: (int, int) -> Optional[Tuple[str, int, int]]
    """Return what a thread is doing, its stack pointer and its address. None while it runs."""
    words = read(pid, thread, "syscall").split()
    if len(words) < 3:
        return None
    number = int(words[0])
    doing = next((name for name, calls in WAITS.items() if number in calls), SYSTEM)
    if number < 0:
        doing = OWN_CODE
    elif number == RESTART or (number in SELECT and not int(words[1], 16)):
        doing = "sleep"  # a timed wait that a pause interrupted, or Python's sleep up to 3.10
    return doing, int(words[-2], 16), int(words[-1], 16)
