"""What can be learnt from a block of batches that is not timed: counts, contents, a profile."""
import collections
import os

import mxnet as mx

from . import calls, events, rewrites, traces

MYPY = False
if MYPY:
    from typing import Any, Callable, Dict, List

MOST_SCANNED = 1 << 28  # values


class Watch(object):
    """Made as MXNet is imported. `switch` brackets each block, and `report` sums them up."""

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


def seconds_each(work):
    # type: (Callable[[], Any]) -> float
    def once():
        # type: () -> float
        started = events.clock()
        for _ in range(100):
            work()
        events.finish_work()
        return (events.clock() - started) / 100
    return min(once(), once())


class Counts(Watch):
    kinds = events.KINDS

    def install(self):
        # type: () -> None
        self.counts = collections.Counter()  # type: Any
        self.unhybridized = collections.Counter()  # type: Any
        self.calls, self.syncs = [], []  # type: List[float], List[float]
        self.waited = collections.Counter()  # type: Any
        events.listeners.append(lambda kind: self.counts.update([kind] * self.on))
        rewrites.on_block_call(self.see)

    def see(self, block):
        # type: (Any) -> None
        if self.on and rewrites.could_be_hybridized(block):
            self.unhybridized[type(block).__name__] += 1

    def switch(self, on):
        # type: (bool) -> None
        self.on = on
        for index, source in enumerate(self.loaders.sources):
            self.waited[index] += source.waited * (not on)
            source.waited = 0.0
        if not on:  # beside each block, since the machine's speed varies
            with mx.autograd.pause():
                one = mx.nd.ones(1)
                self.calls.append(seconds_each(lambda: one + one))
                self.syncs.append(seconds_each(lambda: (one + one).asnumpy()))

    def report(self):
        # type: () -> Dict[str, Any]
        call, sync = [sorted(costs)[len(costs) // 2] for costs in (self.calls, self.syncs)]
        return {"events": dict(self.counts), "unhybridized": dict(self.unhybridized),
                "loaders": [dict(source, waited=self.waited[index])
                            for index, source in enumerate(self.loaders.describe())],
                "call_seconds": call, "sync_seconds": max(0.0, sync - call)}


class Contents(Watch):
    def install(self):
        # type: () -> None
        self.values = collections.Counter()  # type: Any
        calls.watch_inputs(self.see)

    def see(self, arrays):
        # type: (List[Any]) -> None
        if not self.on or not events.scripts_own():
            return
        with events.unseen():
            for array in arrays:
                size = int(array.size)
                self.values.update({"all": size, "float64": size * rewrites.is_double(array.dtype),
                                    "on_gpu": size * (array.context.device_type == "gpu")})
                found = self.values["scanned"] < MOST_SCANNED and rewrites.tiny_values(array)
                if found:
                    self.values.update(scanned=size, tiny=int(found[1].sum()))

    def report(self):
        # type: () -> Dict[str, Any]
        changes = dict(rewrites.done, edited=calls.edited[0], replayed=self.loaders.replayed)
        return {"values": dict(self.values), "changes": changes}


PROFILER = dict(vars(mx.profiler))


def silence_profiler():
    # type: () -> None
    """A script that profiles itself would slow the timed runs, and spoil our own profile."""
    for name in ("set_config", "set_state", "dump", "pause", "resume", "profiler_set_config",
                 "profiler_set_state", "dump_profile"):
        if name in PROFILER:
            setattr(mx.profiler, name, lambda *args, **kwargs: None)


class Profile(Watch):
    def install(self):
        # type: () -> None
        self.path = os.path.join(self.folder, "profile.json")
        if "set_config" in PROFILER:
            PROFILER["set_config"](filename=self.path, profile_symbolic=True, profile_api=False,
                                   profile_imperative=True, profile_memory=False,
                                   continuous_dump=False)
        else:  # up to 1.1
            PROFILER["profiler_set_config"](mode="all", filename=self.path)

    def switch(self, on):
        # type: (bool) -> None
        (PROFILER.get("set_state") or PROFILER["profiler_set_state"])("run" if on else "stop")

    def report(self):
        # type: () -> Dict[str, Any]
        (PROFILER.get("dump") or PROFILER["dump_profile"])()
        reduced = traces.reduce_file(self.path)
        os.remove(self.path)
        return reduced


WATCHES = {None: Watch, "counts": Counts, "contents": Contents, "profile": Profile}
