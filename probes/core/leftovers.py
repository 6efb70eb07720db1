"""Ends what a worker leaves behind: loader processes, parameter servers, daemons."""
import ctypes
import glob
import os
import signal

from . import host
from .hints import Dict, Iterable, Iterator, List, Set, Tuple

PR_SET_PDEATHSIG, PR_SET_CHILD_SUBREAPER = 1, 36


def die_with_parent():
    # type: () -> None
    """The signal reaches a stopped process too."""
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, int(signal.SIGKILL))


def adopt_orphans():
    # type: () -> None
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def processes():
    # type: () -> Iterator[Tuple[int, int, int]]
    """The id, parent and process group of every process."""
    for name in filter(str.isdigit, os.listdir("/proc")):
        fields = host.contents("/proc/%s/stat" % name).rpartition(")")[2].split()
        if len(fields) > 2:
            yield int(name), int(fields[1]), int(fields[2])


def children():
    # type: () -> Dict[int, int]
    """The process group of each child of this process."""
    return dict((pid, group) for pid, parent, group in processes() if parent == os.getpid())


def has_children():
    # type: () -> bool
    """Quicker than `children`. On Python 2 it is always true."""
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except OSError:
        return False
    except AttributeError:
        pass
    return True


def family(root):
    # type: (int) -> List[int]
    """A process, then its descendants."""
    offspring = {}  # type: Dict[int, List[int]]
    for pid, parent, _ in processes():
        offspring.setdefault(parent, []).append(pid)
    found = [root]
    for pid in found:
        found += offspring.pop(pid, [])
    return found


def send(pids, number):
    # type: (Iterable[int], int) -> None
    """Signal those that still run.

    `os.kill` would keep Python's lock, which a keeper's other thread needs to let the call through.
    """
    kill = ctypes.CDLL(None).kill
    for pid in pids:
        kill(pid, int(number))


def activity(root):
    # type: (int) -> Dict[str, float]
    """The CPU time of a process and its descendants, and the bytes that they read and wrote."""
    ticks = moved = 0
    for pid in family(root):
        status = host.contents("/proc/%d/stat" % pid).rpartition(")")[2].split()
        ticks += sum(map(int, status[11:15]))
        counts = host.fields("/proc/%d/io" % pid)
        moved += sum(int(counts.get(name, 0)) for name in ("rchar", "wchar", "read_bytes"))
    return {"cpu_seconds": float(ticks) / os.sysconf("SC_CLK_TCK"), "moved": moved}


def identities(paths):
    # type: (Iterable[str]) -> Iterator[Tuple[str, Tuple[int, int]]]
    for path in paths:
        try:
            status = os.stat(path)
        except OSError:
            continue
        yield path, (status.st_dev, status.st_ino)


def held_by(root, paths):
    # type: (int, Iterable[str]) -> List[str]
    """Those of these files that a process or its descendants have open or mapped.

    By inode, since a semaphore is mapped under a name that is then replaced.
    """
    held = set()  # type: Set[Tuple[int, int]]
    for pid in family(root):
        held.update(identity for _, identity in identities(glob.glob("/proc/%d/fd/*" % pid)))
        for line in host.contents("/proc/%d/maps" % pid).splitlines():
            device, inode = line.split()[3:5]
            held.add((os.makedev(*[int(part, 16) for part in device.split(":")]), int(inode)))
    return [path for path, identity in identities(paths) if identity in held]


class Guardian(object):
    """Orphans become this process's children, so they can be ended, and their CPU time counted."""

    def __init__(self):
        # type: () -> None
        adopt_orphans()
        self.inherited = set(children())  # from a wrapper script that ended in exec

    def end_leftovers(self, workers):
        # type: (Iterable[int]) -> None
        spared = set(workers) | set([os.getpgrp()])
        while True:
            leftovers = [pid for pid, group in children().items()
                         if group not in spared and pid not in self.inherited]
            try:
                for pid in leftovers:
                    os.kill(pid, signal.SIGKILL)
                    os.waitpid(pid, 0)
            except OSError:
                return  # not ours to end
            if not leftovers:
                return
