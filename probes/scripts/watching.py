"""Watches a block of batches that is not timed, in any framework."""
import collections

from ..core.hints import Any, Dict, List
from . import events, lines


class Watch(object):
    """Made as the framework loads. `switch` brackets each block, and `report` sums them up."""

    kinds = ()  # type: Any
    on = False

    def __init__(self, loaders, folder):
        # type: (Any, str) -> None
        self.loaders, self.folder = loaders, folder
        self.install()

    def install(self):
        # type: () -> None
        pass

    def switch(self, on):
        # type: (bool) -> None
        self.on = on

    def report(self):
        # type: () -> Dict[str, Any]
        return {}


class Counts(Watch):
    kinds = events.KINDS

    def install(self):
        # type: () -> None
        self.counts = collections.Counter()  # type: Any
        self.waited = collections.Counter()  # type: Any
        events.listeners.append(self.hear)

    def hear(self, kind):
        # type: (str) -> None
        if self.on:
            if kind == events.INPUT:
                events.finish_work()  # or a loader that waits for the engine would seem slow
            self.counts[kind] += 1

    def switch(self, on):
        # type: (bool) -> None
        self.on = on
        for index, source in enumerate(self.loaders.sources):
            if not on:
                self.waited[index] += source.waited
            source.waited = 0.0

    def report(self):
        # type: () -> Dict[str, Any]
        return {"events": dict(self.counts), "unseen_input": self.loaders.unseen,
                "loaders": [dict(source, waited=self.waited[index])
                            for index, source in enumerate(self.loaders.describe())]}


def size_of(shape):
    # type: (Any) -> int
    size = 1
    for length in shape:
        size *= length or 1
    return size


class Contents(Watch):
    """The types of the inputs and weights of a network."""

    kinds = events.KINDS

    def install(self):
        # type: () -> None
        self.values = collections.Counter()  # type: Any
        events.array_watchers.append(self.see)

    def see(self, framework, inputs, weights):
        # type: (str, List[Any], List[Any]) -> None
        for shape, dtype in inputs + weights if self.on else ():
            self.values.update({"all": size_of(shape), dtype: size_of(shape)})

    def report(self):
        # type: () -> Dict[str, Any]
        return {"values": dict(self.values), "changes": {"replayed": self.loaders.replayed}}


class Lines(Watch):
    def install(self):
        # type: () -> None
        self.sampler = lines.LineSampler()

    def switch(self, on):
        # type: (bool) -> None
        if on:
            self.sampler.start()
        else:
            self.sampler.stop()

    def report(self):
        # type: () -> Dict[str, Any]
        return {"lines": self.sampler.report()}


WATCHES = {None: Watch, "counts": Counts, "contents": Contents, "lines": Lines}  # type: Any
