"""Hooks into MXNet's Python package. Each `on_` module offers WATCHES, facts and install."""
import copy
import functools

import mxnet as mx
import numpy as np

from ..core.hints import Any, Callable, Dict
from . import calls, events, mxnet_tally, mxnet_watches, rewrites, stand_ins

WATCHES = mxnet_watches.WATCHES


def facts():
    # type: () -> Dict[str, Any]
    """Return no facts, since the survey has MXNet's."""
    return {}


def recording():
    # type: () -> Any
    """Start to record the calls that a stand-in for the script will repeat, if one is wanted."""
    wanted = events.setting("ONE_GRAPH") or events.setting("ONLY_OPERATOR")
    return stand_ins.Recording() if wanted else None


def tiled(batch, times):
    # type: (Any, int) -> Any
    if isinstance(batch, mx.nd.NDArray):
        return mx.nd.concat(*[batch] * times, dim=0)
    if isinstance(batch, (list, tuple)):
        return [tiled(part, times) for part in batch]
    if hasattr(batch, "label"):
        batch = copy.copy(batch)
        batch.data, batch.label = tiled(batch.data, times), tiled(batch.label, times)
    return batch


def hook_loaders(loaders):
    # type: (Any) -> None
    def new(cls, *args, **kwargs):
        # type: (Any, *Any, **Any) -> Any
        """The script's own subclasses do not exist yet, so each is hooked on first use."""
        for name in ("next", "__next__"):
            loaders.hook_method(cls, name, loaders.next_batch)
        loaders.hook_method(cls, "reset", loaders.rewind)
        return object.__new__(cls)
    mx.io.DataIter.__new__ = staticmethod(new)
    loaders.hook_method(mx.gluon.data.DataLoader, "__iter__", loaders.epoch)
    times = int(events.setting("BATCH_TIMES") or 1)
    if times > 1:
        loaders.enlarge = functools.partial(tiled, times=times)


def see_inputs(network, *inputs):
    # type: (Any, *Any) -> None
    arrays = getattr(inputs[0], "data", None) if inputs and hasattr(inputs[0], "label") else inputs
    events.show_arrays("mxnet", [(array.shape, np.dtype(array.dtype).name)
                                 for array in arrays or () if isinstance(array, mx.nd.NDArray)])


def on_operator(invoke, *call):
    # type: (Callable[..., Any], *Any) -> Any
    events.fire(events.OPERATOR)
    return invoke(*call)


def install(kinds, loaders):
    # type: (Any, Any) -> None
    """Install the hooks for these kinds of event only, since each costs a little time."""
    events.finishers.append(mx.nd.waitall)  # as it is before any hook
    mxnet_tally.install()
    hook_loaders(loaders)
    mxnet_watches.silence_profiler()
    rewrites.install()
    module = getattr(getattr(mx, "mod", None), "Module", None)  # gone in 2.0
    if events.STEP in kinds:
        for owner, name in ((mx.gluon.Trainer, "step"), (mx.gluon.Trainer, "update"),
                            (module, "update")):
            events.hook(owner, name, events.STEP, afterwards=True)
    if events.FORWARD in kinds:
        for owner, name in ((mx.gluon.Block, "__call__"), (mx.gluon.HybridBlock, "__call__"),
                            (module, "forward"), (mx.executor.Executor, "forward")):
            events.hook(owner, name, events.FORWARD, see=see_inputs)
    if events.SYNC in kinds:
        for owner, name in ((mx.nd.NDArray, "asnumpy"), (mx.nd.NDArray, "wait_to_read"),
                            (mx.nd, "waitall")):
            events.hook(owner, name, events.SYNC, afterwards=True)
    if events.OPERATOR in kinds:
        calls.intercept_operators(on_operator)
