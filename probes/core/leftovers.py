"""Ends what a worker leaves behind: loader processes, parameter servers, daemons."""
import ctypes
import os
import signal

from . import host

MYPY = False
if MYPY:
    from typing import Dict, Iterable

PR_SET_CHILD_SUBREAPER = 36


def children():
    # type: () -> Dict[int, int]
    """The process group of each child of this process."""
    found = {}
    for name in filter(str.isdigit, os.listdir("/proc")):
        fields = host.contents("/proc/%s/stat" % name).rpartition(")")[2].split()
        if len(fields) > 2 and int(fields[1]) == os.getpid():
            found[int(name)] = int(fields[2])
    return found


class Guardian(object):
    """Orphans become this process's children, so they can be ended, and their CPU time counted."""

    def __init__(self):
        # type: () -> None
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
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
