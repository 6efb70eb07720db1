"""Has Linux hold some system calls of a process until its parent has judged them (from 5.5)."""
import collections
import ctypes
import errno
import os
import platform
import struct
import threading

from . import keeper
from .hints import Any, Dict, List, Optional, Tuple
from .system_calls import PR_SET_NO_NEW_PRIVS, call

# Each call's number on x86-64 and on 64-bit ARM, which lacks the older ones.
NUMBERS = {
    "seccomp": (317, 277), "io_uring_setup": (425, 425), "pidfd_send_signal": (424, 424),
    "openat2": (437, 437), "setxattrat": (463, 463), "removexattrat": (466, 466),
    "bind": (49, 200), "connect": (42, 203), "sendto": (44, 206), "sendmsg": (46, 211),
    "sendmmsg": (307, 269), "kill": (62, 129), "tkill": (200, 130), "tgkill": (234, 131),
    "rt_sigqueueinfo": (129, 138), "ptrace": (101, 117), "prlimit64": (302, 261),
    "sched_setaffinity": (203, 122), "setpriority": (141, 140),
    "shmget": (29, 194), "shmat": (30, 196), "shmctl": (31, 195),
    "semop": (65, 193), "semtimedop": (220, 192), "semctl": (66, 191),
    "msgsnd": (69, 189), "msgrcv": (70, 188), "msgctl": (71, 187),
    "open": (2, None), "creat": (85, None), "openat": (257, 56), "truncate": (76, 45),
    "mkdir": (83, None), "mkdirat": (258, 34), "rmdir": (84, None), "unlink": (87, None),
    "unlinkat": (263, 35), "link": (86, None), "linkat": (265, 37), "symlink": (88, None),
    "symlinkat": (266, 36), "rename": (82, None), "renameat": (264, 38), "renameat2": (316, 276),
    "chmod": (90, None), "fchmod": (91, 52), "fchmodat": (268, 53), "fchmodat2": (452, 452),
    "chown": (92, None), "fchown": (93, 55), "lchown": (94, None), "fchownat": (260, 54),
    "utime": (132, None), "utimes": (235, None), "futimesat": (261, None), "utimensat": (280, 88),
    "setxattr": (188, 5), "lsetxattr": (189, 6), "fsetxattr": (190, 7),
    "removexattr": (197, 14), "lremovexattr": (198, 15), "fremovexattr": (199, 16),
}  # type: Dict[str, Tuple[int, Optional[int]]]
MACHINES = {"x86_64": (0, 0xC000003E), "aarch64": (1, 0xC00000B7)}  # the column above, and its mark
# These would go around the judges. Programs fall back to the older calls.
ABSENT = ("io_uring_setup", "pidfd_send_signal", "openat2", "setxattrat", "removexattrat")
LOAD, IF_EQUAL, IF_ANY_BIT, RETURN = 0x20, 0x15, 0x45, 0x06
ALLOW, HOLD, NO_SUCH_CALL = 0x7FFF0000, 0x7FC00000, 0x50000 | errno.ENOSYS
# Without SPEC_ALLOW an older kernel slows the program. With the last, no signal breaks into a call.
SET_FILTER, SPEC_ALLOW, NEW_LISTENER, WAIT_KILLABLE = 1, 4, 8, 32
RECEIVE, SEND, CONTINUE = ctypes.c_ulong(0xC0502100), ctypes.c_ulong(0xC0182101), 1
ANY = 0xFFFFFFFF

# A call is held if `argument` is None, or if that argument has one of these `bits`.
# Its judge gives None to let it through, an errno, or `Returned` if it has done the work itself.
Rule = collections.namedtuple("Rule", "name judge argument bits")
Returned = collections.namedtuple("Returned", "value")


class Request(object):
    """One held call."""

    def __init__(self, name, pid, arguments):
        # type: (str, int, Tuple[int, ...]) -> None
        self.name, self.pid, self.arguments = name, pid, arguments

    def integer(self, index):
        # type: (int) -> int
        return ctypes.c_int(self.arguments[index]).value

    def read(self, address, length):
        # type: (int, int) -> bytes
        memory = os.open("/proc/%d/mem" % self.pid, os.O_RDONLY)
        try:
            os.lseek(memory, address, 0)
            return os.read(memory, length)
        finally:
            os.close(memory)


def number_of(name):
    # type: (str) -> Optional[int]
    return NUMBERS[name][MACHINES[platform.machine()][0]]


def program(rules):
    # type: (List[Rule]) -> bytes
    steps = [(LOAD, 0, 0, 4), (IF_EQUAL, 1, 0, MACHINES[platform.machine()][1]),
             (RETURN, 0, 0, NO_SUCH_CALL), (LOAD, 0, 0, 0)]  # type: List[Any]
    for name in ABSENT:
        steps += [(IF_EQUAL, 0, 1, number_of(name)), (RETURN, 0, 0, NO_SUCH_CALL)]
    for rule in rules:
        body = [(RETURN, 0, 0, HOLD)]
        if rule.argument is not None:
            body = [(LOAD, 0, 0, 16 + 8 * rule.argument), (IF_ANY_BIT, 0, 1, rule.bits),
                    (RETURN, 0, 0, HOLD), (RETURN, 0, 0, ALLOW)]
        steps += [(IF_EQUAL, 0, len(body), number_of(rule.name))] + body
    return b"".join(struct.pack("HBBI", *step) for step in steps + [(RETURN, 0, 0, ALLOW)])


def install(rules):
    # type: (List[Rule]) -> int
    """Filter this thread and its future children. Gives the descriptor that their calls come by."""
    code = program(rules)
    kept = ctypes.create_string_buffer(code)
    described = struct.pack("HP", len(code) // 8, ctypes.addressof(kept))
    call("prctl", PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    flags = SPEC_ALLOW | NEW_LISTENER
    try:
        return call("syscall", number_of("seccomp"), SET_FILTER, flags | WAIT_KILLABLE, described)
    except OSError:  # before Linux 5.19
        return call("syscall", number_of("seccomp"), SET_FILTER, flags, described)


def answer(listener, rules):
    # type: (int, List[Rule]) -> None
    by_number = dict((number_of(rule.name), rule) for rule in rules)
    ioctl = ctypes.CDLL(None, use_errno=True).ioctl
    while True:
        held = ctypes.create_string_buffer(80)
        if ioctl(listener, RECEIVE, held) < 0:
            if ctypes.get_errno() in (errno.EINTR, errno.ENOENT):
                continue
            os._exit(1)
        fields = struct.unpack("QIIiIQ6Q", held.raw)
        rule = by_number[fields[3]]
        try:
            verdict = rule.judge(Request(rule.name, fields[1], fields[6:]))
        except Exception:  # what cannot be read is not let through
            verdict = errno.EPERM
        if verdict is None:
            reply = (0, 0, CONTINUE)
        elif isinstance(verdict, Returned):
            reply = (verdict.value, 0, 0)
        else:
            reply = (0, -verdict, 0)
        if ioctl(listener, SEND, struct.pack("QqiI", fields[0], *reply)) < 0:
            if ctypes.get_errno() == errno.EINVAL:  # before Linux 5.5
                os._exit(1)


def supervise(rules):
    # type: (List[Rule]) -> None
    """Return in a child whose calls these rules judge. The parent stays behind to apply them."""
    rules = [rule for rule in rules if number_of(rule.name) is not None]
    listener, ready = [], threading.Event()  # type: List[int], threading.Event

    def serve():
        # type: () -> None
        ready.wait()
        answer(listener[0], rules)

    thread = threading.Thread(target=serve)  # it starts first, so the filter does not bind it
    thread.daemon = True
    thread.start()
    listener.append(install(rules))
    keeper.fork(listener[0], ready.set)
    os.close(listener[0])
