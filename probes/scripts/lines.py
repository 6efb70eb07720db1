"""Samples which line of the user's own Python is running, and in which package's code."""
import collections
import os
import re
import sys
import threading
import time

from ..core.hints import Any, Dict, List, Optional, Tuple
from ..core.protocol import text

INTERVAL = 0.002
SWITCH_INTERVAL = 0.0001  # at the usual 5 ms, samples would fall only where Python calls MXNet
STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep
# In these, Python waits for operators.
ENGINE_WAITS = ("waitall", "wait_to_read", "wait_to_write", "asnumpy", "_sync_copyfrom")
clock = getattr(time, "perf_counter", time.time)


def package_of(frame):
    # type: (Any) -> Optional[str]
    """Name a frame's package: None for the user's own code, and empty for Python's and ours."""
    path = frame.f_code.co_filename
    top = str(frame.f_globals.get("__name__")).partition(".")[0]
    installed = re.search(r"/(site|dist)-packages/", path)
    if installed or top in ("mxnet", "numpy", "tensorflow", "torch"):
        return top
    return "" if path.startswith(("<", STANDARD_LIBRARY)) else None


def place_of(frame):
    # type: (Any) -> Optional[Tuple[Optional[str], int, Optional[str]]]
    """Find the user's innermost line, and the innermost package that it has called."""
    package = None
    while frame:
        its = package_of(frame)
        if its is None:
            return text(os.path.abspath(frame.f_code.co_filename)), frame.f_lineno or 0, package
        if its == "mxnet" and frame.f_code.co_name in ENGINE_WAITS:
            return None
        package, frame = package or its or None, frame.f_back
    return None, 0, package


class LineSampler(object):
    def __init__(self):
        # type: () -> None
        self.seconds = collections.Counter()  # type: Any
        self.on = False

    def start(self):
        # type: () -> None
        """Samples the thread that calls it."""
        if hasattr(sys, "setswitchinterval"):
            sys.setswitchinterval(SWITCH_INTERVAL)
        self.on = True
        self.thread = threading.Thread(target=self.run, args=(threading.current_thread().ident,))
        self.thread.daemon = True
        self.thread.start()

    def stop(self):
        # type: () -> None
        if self.on:
            self.on = False
            self.thread.join()

    def run(self, ident):
        # type: (int) -> None
        last = clock()
        while self.on:
            time.sleep(INTERVAL)
            place, now = place_of(sys._current_frames().get(ident)), clock()
            if place and self.on:
                self.seconds[place] += now - last  # a long call may have kept the interpreter
            last = now

    def report(self):
        # type: () -> List[Dict[str, Any]]
        return [{"path": path, "number": number, "package": package, "seconds": seconds}
                for (path, number, package), seconds in self.seconds.items()]
