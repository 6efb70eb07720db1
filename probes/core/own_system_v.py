"""The seccomp rules that keep a program from other processes' System V objects."""
import ctypes
import errno
import functools

from . import host
from .hints import Any, Dict, List, Optional, Set
from .seccomp import ANY, Returned, Rule
from .system_calls import call

USES = {"shm": ("shmat", "shmctl"), "sem": ("semop", "semtimedop", "semctl"),
        "msg": ("msgsnd", "msgrcv", "msgctl")}
PRIVATE, CREATE, EXCLUSIVE, REMOVE = 0, 0o1000, 0o2000, 0


def refuse_ids(ids, request):
    # type: (Set[int], Any) -> Optional[int]
    return errno.EACCES if request.integer(0) in ids else None


def own_segment(segments, request):
    # type: (Dict[int, int], Any) -> Any
    """Give each key a new segment, as a namespace would.

    An old OpenBLAS opens one that all its users share, and crashes if it is refused.
    """
    key, size, flags = request.integer(0), request.arguments[1], request.integer(2)
    if key in segments:
        return errno.EEXIST if flags & CREATE and flags & EXCLUSIVE else Returned(segments[key])
    if not flags & CREATE:
        return errno.ENOENT
    segments[key] = call("shmget", PRIVATE, ctypes.c_size_t(size), flags)
    # Linux keeps a removed segment usable while it is attached, so this one ends with the keeper.
    ctypes.CDLL(None).shmat(segments[key], None, 0)
    call("shmctl", segments[key], REMOVE, None)
    return Returned(segments[key])


def rules():
    # type: () -> List[Rule]
    """Guard the shared memory, semaphores and queues that other processes have made so far."""
    found = [Rule("shmget", functools.partial(own_segment, {}), 0, ANY)]
    for kind, names in USES.items():
        rows = host.contents("/proc/sysvipc/" + kind).splitlines()[1:]
        refuse = functools.partial(refuse_ids, set(int(row.split()[1]) for row in rows))
        found += [Rule(name, refuse, None, 0) for name in names if rows]
    return found
