"""Follows a running script's batches: once to learn what they are, then to time blocks of them."""
import collections
import resource
import threading
import time
from bisect import bisect_left

from ..core.hints import Any, Callable, Dict, List, Optional
from . import events, watching
from .loaders import Loaders
from .tally import tally

IN_THREAD = " in a thread"
OPERATORS_BETWEEN_WAITS, MOST_INPUTS = 8, 20
LOADING_SECONDS, MOST_PAUSES = 5.0, 3
cpu_seconds = getattr(time, "process_time", None) or getattr(time, "clock")  # noqa: B009


def finish_work():
    # type: () -> None
    """Wait for queued work, and count its error. The script must not catch it as its own."""
    try:
        events.finish_work()
    except Exception as error:
        tally.count_failure(tally.described(error))


class Follower(object):
    """`exchange` answers the last request and gives the next."""

    def __init__(self, exchange):
        # type: (Callable[[Any], Any]) -> None
        self.exchange, self.lock = exchange, threading.Lock()
        self.loaders = Loaders()
        events.listeners.append(self.hear)

    def hear(self, kind):
        # type: (str) -> None
        if type(threading.current_thread()).__name__ == "_DummyThread":
            return  # the engine runs a custom operator here, and would wait for itself
        own = threading.current_thread() is self.loaders.thread
        with self.lock:
            self.mark(kind if own else kind + IN_THREAD)

    def attach(self, hooks):
        # type: (Any) -> None
        """`hooks` is the `on_` module of a framework that the script has just imported."""
        raise NotImplementedError

    def mark(self, kind):
        # type: (str) -> None
        raise NotImplementedError

    def ended(self):
        # type: () -> Dict[str, Any]
        raise NotImplementedError


class FirstRun(Follower):
    """Notes when each event comes. `enough` says which kind ends it, and after how long."""

    def __init__(self, exchange, marks, overlaps, enough, longest):
        # type: (Callable[[Any], Any], Dict[str, List[float]], Any, List[Any], float) -> None
        self.marks, self.overlaps, self.enough = marks, overlaps, enough
        self.last = self.resumed = events.clock()
        self.deadline, self.pauses = self.last + longest, 0
        self.inputs = collections.Counter()  # type: Any
        Follower.__init__(self, exchange)
        events.array_watchers.append(self.see)

    def attach(self, hooks):
        # type: (Any) -> None
        hooks.install(events.KINDS, self.loaders)

    def see(self, framework, inputs, weights):
        # type: (str, List[Any], List[Any]) -> None
        if inputs:
            shape, dtype = max(inputs, key=lambda array: watching.size_of(array[0]))
            self.inputs[framework, tuple(shape), dtype] += 1

    def mark(self, kind):
        # type: (str) -> None
        self.allow_for_loading()
        times = self.marks.setdefault(kind, [])
        if not kind.startswith(events.OPERATOR) or len(times) % OPERATORS_BETWEEN_WAITS == 0:
            events.finish_work()  # or Python would run ahead, and the times say nothing
        self.overlaps.look()
        now = self.last = events.clock()
        times.append(now)
        if now > self.deadline or self.suffices(now):
            self.exchange(self.seen())

    def allow_for_loading(self):
        # type: () -> None
        """Extend the deadline by a long silence before the first update, which is set-up."""
        silence = events.clock() - self.last
        training = "step" in self.marks or "batch" in self.marks
        if silence >= LOADING_SECONDS and self.pauses < MOST_PAUSES and not training:
            self.pauses += 1
            self.deadline += silence
            self.resumed = self.last + silence

    def suffices(self, now):
        # type: (float) -> bool
        for kind, fewest, seconds, patience in self.enough:
            times = self.marks.get(kind)
            first = bisect_left(times or [], self.resumed)
            if times and len(times) - first >= fewest and times[-1] - times[first + 1] >= seconds:
                return True
            if times and now - times[-1] < patience:
                return False  # a better kind is under way
        return False

    def seen(self):
        # type: () -> Dict[str, Any]
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
        inputs = [{"framework": framework, "shape": shape, "dtype": dtype, "calls": calls}
                  for (framework, shape, dtype), calls in self.inputs.most_common(MOST_INPUTS)]
        return {"loaders": self.loaders.describe(), "peak_bytes": peak, "inputs": inputs,
                "overlaps": self.overlaps.any()}

    def ended(self):
        # type: () -> Dict[str, Any]
        return self.seen()


class Blocks(Follower):
    """Holds the script after `skip` batches, and lets it go on for as many as each request says.

    `at_once` batches are timed before the first hold, so that no pause comes before them.
    """

    def __init__(self, exchange, folder, marker, skip, whole, lengths, watch, at_once):
        # type: (Callable[[Any], Any], str, str, int, bool, List[Any], Optional[str], int) -> None
        Follower.__init__(self, exchange)
        self.loaders.lengths, self.folder, self.watch_name = lengths, folder, watch
        self.watch = watching.Watch(self.loaders, folder)
        self.marker, self.skip, self.whole = marker, skip, whole
        self.index, self.begin, self.end = -1, skip if at_once else -1, skip + at_once
        self.started = self.cpu_started = 0.0
        self.recording = None  # type: Any
        events.stage.marker = marker
        tally.when_stuck = lambda: exchange({"failed": tally.error})

    def attach(self, hooks):
        # type: (Any) -> None
        watcher = hooks.WATCHES[self.watch_name]
        hooks.install([self.marker.split()[0]] + list(watcher.kinds), self.loaders)
        self.watch = watcher(self.loaders, self.folder)
        self.recording = hooks.recording() if hasattr(hooks, "recording") else None

    def mark(self, kind):
        # type: (str) -> None
        if kind != self.marker or (self.whole and self.index == 0):
            return
        self.index += 1
        events.stage.warming, events.stage.warm = self.index < self.skip, self.index >= self.skip
        if self.index == self.end:
            finish_work()
            self.hold(self.timed(self.end - self.begin) if self.begin >= 0 else {})
        if self.index == self.begin:
            self.start()
        tally.errors_in_unit = 0

    def start(self):
        # type: () -> None
        finish_work()
        tally.start_block()
        if self.recording:
            self.recording.on = True
        else:
            self.watch.switch(True)
        self.cpu_started, self.started = cpu_seconds(), events.clock()

    def timed(self, batches):
        # type: (int) -> Dict[str, Any]
        elapsed = max(events.clock() - self.started, 1e-9)
        cores = (cpu_seconds() - self.cpu_started) / elapsed
        if not self.recording:
            self.watch.switch(False)
        return {"seconds": elapsed / batches, "cores": cores, "tally": tally.of_block()}

    def next_block(self, answer):
        # type: (Dict[str, Any]) -> Any
        """Wait for the next request for batches. Answer any other with the watch's report."""
        request = self.exchange(answer)
        while not request.get("batches"):
            request = self.exchange(self.watch.report())
        return request

    def hold(self, answer):
        # type: (Dict[str, Any]) -> None
        if self.recording and self.recording.on:
            self.stand_in(self.recording, self.end - self.begin)
        request = self.next_block(answer)
        self.begin, self.end = self.index, self.index + request["batches"]

    def stand_in(self, recording, batches):
        # type: (Any, int) -> None
        """Repeat the first block's recording from here on. The script goes no further."""
        def repeat(runs):
            # type: (List[Callable[[], None]]) -> None
            tally.naming = None  # it is other work, by design
            for run in runs * 2:  # the first calls plan and allocate
                run()
            while True:
                self.start()
                for run in runs:
                    run()
                events.finish_work()
                self.next_block(self.timed(batches))

        self.recording = None
        try:
            recording.stand_in(repeat)
        except Exception as reason:
            while True:
                self.exchange({"unsupported": str(reason)})

    def ended(self):
        # type: () -> Dict[str, Any]
        """A script without batches is one block, from its marker to its end."""
        if self.whole and self.index == 0:
            self.hold(self.timed(1))
        return {}
