"""Runs any program as a workload. A line of its output may end a step."""
import os
import re
import select
import signal
import subprocess
import termios
import threading
import tty

from ..core import leftovers
from ..core.protocol import text
from ..native import mapped
from . import events

MYPY = False
if MYPY:
    from typing import Any, Callable, Dict, List, Optional

START, LINE = "start", "line"
TAIL, LONGEST_LINE, FLOOD = 200 * 1024, 4096, 32 << 20  # bytes
FIRST_RUN_LOOK, LATER_LOOK = 0.01, 0.1  # seconds between two searches for the library
MOST_HOLDERS = 16
COLOURS = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


def apart():
    # type: () -> None
    """In a session of its own, it cannot ask a question on the user's terminal."""
    os.setsid()
    leftovers.die_with_parent()
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)


def descendants():
    # type: () -> List[int]
    """Of this process, less those that have ended."""
    return [pid for pid in leftovers.family(os.getpid())[1:]
            if os.path.exists("/proc/%d/exe" % pid)]


class Command(object):
    """It writes to a terminal, since most programs hold back their lines from a pipe.

    `longest` is given for a first run, which also stops at each process that loads MXNet.
    """

    def __init__(self, entry, answer, longest):
        # type: (Dict[str, Any], Callable[[Any], Any], Optional[float]) -> None
        self.entry, self.answer, self.longest = entry, answer, longest
        self.step = re.compile(entry["step"]) if entry["step"] else None
        self.output, self.terminal = os.openpty()
        tty.setraw(self.terminal)
        self.tail = self.unfinished = b""
        self.lines = []  # type: List[bytes]
        self.printed = self.left_behind = 0
        self.holders = []  # type: List[int]
        self.library = None  # type: Optional[str]

    def write_log(self):
        # type: () -> None
        os.write(2, self.tail)
        self.tail = b""

    def exchange(self, answer):
        # type: (Any) -> Any
        """It is paused meanwhile. What it had printed would pass for very short steps later."""
        paused = descendants()
        leftovers.send(paused, signal.SIGSTOP)
        self.write_log()
        request = self.answer(answer)
        if not self.longest:
            termios.tcflush(self.output, termios.TCIFLUSH)
            self.lines, self.unfinished = [], b""
        leftovers.send(paused, signal.SIGCONT)
        return request

    def read(self):
        # type: () -> None
        data = os.read(self.output, 1 << 16)
        self.printed += len(data)
        self.tail = (self.tail + data)[-TAIL:]
        if not self.step:
            return
        self.lines = re.split(b"[\r\n]+", self.unfinished + data)[::-1]
        self.unfinished = self.lines.pop(0)[:LONGEST_LINE]
        while self.lines:
            line = COLOURS.sub("", text(self.lines.pop()[:LONGEST_LINE]))
            if line and self.step.search(line):
                events.fire(LINE)

    def look_for_library(self):
        # type: () -> None
        """A holder's children have only inherited it."""
        parents = dict((pid, parent) for pid, parent, _ in leftovers.processes())
        for pid in descendants():
            if pid in self.holders or parents.get(pid) in self.holders:
                continue
            found = mapped.libmxnet(pid)
            if found and len(self.holders) < MOST_HOLDERS:
                self.holders.append(pid)
                self.library = found.path
                if self.longest:
                    self.exchange({"holder": pid})

    def start(self):
        # type: () -> Any
        entry = self.entry
        leftovers.adopt_orphans()  # so that a daemon is paused, sampled and ended with the rest
        with open(os.devnull) as nothing:
            return subprocess.Popen(
                entry["arguments"], env=entry["environ"], cwd=entry["cwd"], close_fds=True,
                stdin=nothing, stdout=self.terminal, stderr=self.terminal, preexec_fn=apart)

    def follow(self, process):
        # type: (Any) -> Optional[str]
        """Until it ends. Else it gives the reason why a first run was given up."""
        ended, tell = os.pipe()
        waiter = threading.Thread(target=lambda: os.write(tell, str(process.wait()).encode()))
        waiter.daemon = True
        waiter.start()
        started = looked = events.clock()
        interval = FIRST_RUN_LOOK if self.longest else LATER_LOOK
        while True:
            looking = self.longest or not self.holders
            ready = select.select([self.output, ended], [], [], interval if looking else None)[0]
            if self.output in ready:
                self.read()
            if ended in ready:
                if select.select([self.output], [], [], 0)[0]:
                    self.read()
                return None
            if looking and events.clock() >= looked + interval:
                self.look_for_library()
                looked = events.clock()
            if self.longest and self.printed > FLOOD:
                return "flood"
            if self.longest and events.clock() > started + self.longest:
                return "time"

    def run(self):
        # type: () -> Optional[str]
        """As `follow`. It raises SystemExit if the command fails."""
        events.fire(START)
        process = self.start()
        given_up = self.follow(process)
        self.left_behind = 0 if given_up else len(descendants())
        leftovers.send(descendants(), signal.SIGKILL)
        self.write_log()
        status = process.returncode
        if status and not given_up:
            raise SystemExit(status if status > 0 else 128 - status)
        return given_up
