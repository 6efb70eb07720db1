"""Ends what a worker leaves behind: loader processes, parameter servers, daemons."""
import ctypes
import os
import signal

from . import host

MYPY = False
if MYPY:
    from typing import Dict, Iterable, Iterator, Tuple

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
