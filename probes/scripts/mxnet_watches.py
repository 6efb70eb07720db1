"""Adds MXNet's own watches: the cost of a call, its arrays' values, and a profile."""
import collections
import os

import mxnet as mx

from ..core.hints import Any, Callable, Dict, List
from . import calls, events, rewrites, traces, watching

MOST_SCANNED = 1 << 28  # values
CHAIN = 100


def bare_costs():
    # type: () -> List[float]
    """Time an operator on one number: alone, with its backward pass, and with a wait."""
    one = mx.nd.ones(1)
    one.attach_grad()

    def chain(wait=False):
        # type: (bool) -> Any
        value = one
        for _ in range(CHAIN):
            value = value + one
            if wait:
                value.asnumpy()
        return value

    def with_gradient():
        # type: () -> None
        with mx.autograd.record():
            value = chain()
        value.backward()

    def seconds_each(work):
        # type: (Callable[[], Any]) -> float
        started = events.clock()
        work()
        events.finish_work()
        return (events.clock() - started) / CHAIN
    return [min(seconds_each(work), seconds_each(work))
            for work in (chain, with_gradient, lambda: chain(wait=True))]


class Counts(watching.Counts):
    def install(self):
        # type: () -> None
        watching.Counts.install(self)
        self.unhybridized = collections.Counter()  # type: Any
        self.costs = []  # type: List[List[float]]
        rewrites.on_block_call(self.see)

    def hear(self, kind):
        # type: (str) -> None
        watching.Counts.hear(self, kind)
        if self.on and kind == events.OPERATOR and mx.autograd.is_recording():
            self.counts["recorded"] += 1

    def see(self, block, call):
        # type: (Any, Any) -> None
        if self.on and rewrites.could_be_hybridized(block):
            self.unhybridized[type(block).__name__] += 1

    def switch(self, on):
        # type: (bool) -> None
        watching.Counts.switch(self, on)
        if not on:  # beside each block, since the machine's speed varies
            with mx.autograd.pause():
                self.costs.append(bare_costs())

    def report(self):
        # type: () -> Dict[str, Any]
        call, recorded, waited = [sorted(each)[len(each) // 2] for each in zip(*self.costs)]
        return dict(watching.Counts.report(self), unhybridized=dict(self.unhybridized),
                    call_seconds=call, gradient_seconds=max(0.0, recorded - call),
                    sync_seconds=max(0.0, waited - call))


class Contents(watching.Watch):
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
                self.values["all"] += size
                if rewrites.is_double(array.dtype):
                    self.values["float64"] += size
                if array.context.device_type == "gpu":
                    self.values["on_gpu"] += size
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
    """Disable the script's own profiling, which would slow the runs and spoil our profile."""
    for name in ("set_config", "set_state", "dump", "pause", "resume", "profiler_set_config",
                 "profiler_set_state", "dump_profile"):
        if name in PROFILER:
            setattr(mx.profiler, name, lambda *args, **kwargs: None)


class Profile(watching.Watch):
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


WATCHES = dict(watching.WATCHES, counts=Counts, contents=Contents, profile=Profile)
