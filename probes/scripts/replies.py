"""Takes over the worker's end of the protocol, to answer from inside a script."""
import ctypes
import fcntl
import os
import signal
import sys

from ..core import leftovers, protocol
from ..core.hints import Any, Dict, List


def same_pipe(descriptor):
    # type: (int) -> List[int]
    wanted, found = os.fstat(descriptor), []
    for number in range(3, 64):
        try:
            if os.path.samestat(os.fstat(number), wanted):
                found.append(number)
        except OSError:
            pass
    return found


class Replies(object):
    def __init__(self, replies):
        # type: (int) -> None
        self.replies, self.requests = os.fdopen(replies, "wb"), os.fdopen(os.dup(0), "rb")
        self.descriptors = same_pipe(replies) + [self.requests.fileno()]
        for number in self.descriptors:
            fcntl.fcntl(number, fcntl.F_SETFD, fcntl.FD_CLOEXEC)
        self.nothing = os.open(os.devnull, os.O_RDWR)
        os.dup2(self.nothing, 0)  # a script that asks a question gets no answer, at once
        self.exit = os._exit
        # A daemon's parent leaves at once. Adopted, it can still be found and paused.
        leftovers.adopt_orphans()

    def let_go(self):
        # type: () -> None
        """Release the pipe in a forked child. The agent sees a crash when nobody holds it."""
        for number in self.descriptors:
            os.dup2(self.nothing, number)

    def exchange(self, value):
        # type: (Any) -> Any
        """Answer, and wait for the next request's arguments."""
        # The agent pauses the process group, which a loader may have left.
        others = leftovers.family(os.getpid())[1:] if leftovers.has_children() else []
        leftovers.send(others, signal.SIGSTOP)
        for stream in (sys.__stdout__, sys.__stderr__):
            if stream and not stream.closed:
                stream.flush()
        ctypes.CDLL(None).fflush(None)
        self.replies.write(protocol.MARK + protocol.encode({"value": value}))
        self.replies.flush()
        request = self.requests.readline()
        if not request:
            leftovers.send(others, signal.SIGKILL)
            self.exit(0)
        leftovers.send(others, signal.SIGCONT)
        return protocol.decode(request)["args"]
