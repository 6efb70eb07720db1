"""Learns how each of a command's processes ends, even where a shell hides it, as in `a | tee`."""
import ctypes
import errno
import os
import signal
import threading

from ..core.hints import Callable, Set
from ..core.system_calls import call

CONTINUE, SEIZE, LISTEN = 7, 0x4206, 0x4208
FOLLOW_FORKS, GROUP_STOP, ALL_CHILDREN = 2 | 4, 128, 0x40000000


def trace(request, pid, data=0):
    # type: (int, int, int) -> None
    try:
        call("ptrace", request, pid, None, ctypes.c_long(data))
    except OSError:
        pass  # it has been killed, or the system forbids tracing


class Children(object):
    """Traces them with ptrace, only to be told of their ends. Every signal is passed on.

    `ended` gets a process's id, its status as subprocess gives it, and its CPU seconds.
    """

    def __init__(self, ended):
        # type: (Callable[[int, int, float], None]) -> None
        self.ended, self.hello, self.go, self.over = ended, os.pipe(), os.pipe(), os.pipe()
        self.status = 0  # of the first process
        self.stopped = set()  # type: Set[int]
        thread = threading.Thread(target=self.follow)
        thread.daemon = True
        thread.start()

    def wait_until_traced(self):
        # type: () -> None
        """Hold the first process, before its exec, until it is traced."""
        os.write(self.hello[1], str(os.getpid()).encode())
        os.read(self.go[0], 1)

    def pass_on(self, pid, status):
        # type: (int, int) -> None
        number, event = os.WSTOPSIG(status), status >> 16
        if event == GROUP_STOP and number != signal.SIGTRAP:
            trace(LISTEN, pid)
            self.stopped.add(pid)
        else:
            self.stopped.discard(pid)
            trace(CONTINUE, pid, 0 if event else number)

    def follow(self):
        # type: () -> None
        first = int(os.read(self.hello[0], 32))
        trace(SEIZE, first, FOLLOW_FORKS)
        os.write(self.go[1], b".")
        while True:
            try:
                pid, status, usage = os.wait4(-1, ALL_CHILDREN)
            except OSError as error:
                if error.errno == errno.EINTR:
                    continue
                break  # it could not be started
            if os.WIFSTOPPED(status):
                self.pass_on(pid, status)
                continue
            code = -os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)
            if pid == first:
                self.status = code
                break
            self.ended(pid, code, usage.ru_utime + usage.ru_stime)
        os.write(self.over[1], b".")
