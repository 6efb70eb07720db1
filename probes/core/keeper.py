"""Splits a process that is about to exec: the child goes on, and the parent waits for it."""
import errno
import os
import signal

from . import leftovers
from .hints import Callable, Optional


def succeeds(work):
    # type: (Callable[[], None]) -> bool
    """Try something in a child, since nothing short of that tells what a sandbox allows."""
    child = os.fork()
    if child == 0:
        status = 1
        try:
            work()
            status = 0
        finally:
            os._exit(status)
    return os.waitpid(child, 0)[1] == 0


def close_all_but(kept):
    # type: (int) -> None
    """The agent learns that a worker has started, and later that it has ended, as pipes close."""
    os.closerange(0, kept)
    os.closerange(kept + 1, min(os.sysconf("SC_OPEN_MAX"), 1 << 16))


def reap(child):
    # type: (int) -> int
    """Wait for the child, then end the others. Reaping them all keeps their CPU time counted."""
    code = None  # type: Optional[int]
    while True:
        try:
            pid, status = os.wait()
        except OSError as error:
            if error.errno == errno.EINTR:
                continue
            return code or 0
        if pid == child:  # as a shell reports it
            code = 128 + os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)
        if code is not None and leftovers.has_children():
            leftovers.send(leftovers.family(os.getpid())[1:], signal.SIGKILL)


def fork(descriptor=-1, then=None):
    # type: (int, Optional[Callable[[], None]]) -> None
    """Return only in the child. The parent keeps `descriptor`, calls `then`, and waits."""
    leftovers.adopt_orphans()
    leftovers.die_with_parent()
    child = os.fork()
    if child == 0:
        return
    code = 1
    try:
        for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
            signal.signal(number, signal.SIG_IGN)  # a script may signal its whole group
        close_all_but(descriptor)
        if then:
            then()
        code = reap(child)
    finally:
        os._exit(code)
