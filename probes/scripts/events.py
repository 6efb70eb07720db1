"""Hooks in MXNet's Python package that tell when a script steps, loads, computes and waits."""
import contextlib
import functools
import threading
import time

import mxnet as mx

from . import calls

MYPY = False
if MYPY:
    from typing import Any, Callable, Dict, Iterable, Iterator, List

clock = getattr(time, "perf_counter", time.time)
finish_work = mx.nd.waitall  # as it was before any hook
STEP, INPUT, FORWARD, SYNC, OPERATOR = "step", "input", "forward", "sync", "operator"
KINDS = (STEP, INPUT, FORWARD, SYNC, OPERATOR)
OURS = "ours"


class Inside(threading.local):
    """What this thread is in the middle of. Only the outermost call of a kind is an event."""

    def __init__(self):
        # type: () -> None
        self.kinds = set()  # type: Any


inside = Inside()
listeners = []  # type: List[Callable[[str], None]]


@contextlib.contextmanager
def unseen():
    # type: () -> Iterator[None]
    """What the probes themselves ask of MXNet is no event."""
    before, inside.kinds = inside.kinds, inside.kinds | set([OURS])
    try:
        yield
    finally:
        inside.kinds = before


def scripts_own():
    # type: () -> bool
    return INPUT not in inside.kinds and OURS not in inside.kinds


def fire(kind):
    # type: (str) -> None
    if not scripts_own():
        return
    inside.kinds.add(OURS)
    try:
        for listener in listeners:
            listener(kind)
    finally:
        inside.kinds.discard(OURS)


def hook(owner, name, kind, afterwards=False):
    # type: (Any, str, str, bool) -> None
    original = vars(owner).get(name) if owner else None
    if original is None:
        return

    @functools.wraps(original)
    def hooked(*args, **kwargs):
        # type: (*Any, **Any) -> Any
        if kind in inside.kinds:
            return original(*args, **kwargs)
        if not afterwards:
            fire(kind)
        inside.kinds.add(kind)
        try:
            result = original(*args, **kwargs)
        finally:
            inside.kinds.discard(kind)
        if afterwards:
            fire(kind)
        return result
    setattr(owner, name, hooked)


def on_operator(invoke, *call):
    # type: (Callable[..., Any], *Any) -> Any
    fire(OPERATOR)
    return invoke(*call)


def install(kinds):
    # type: (Iterable[str]) -> None
    """Each hook costs a little time, so a timed run has only the one that it needs."""
    module = getattr(getattr(mx, "mod", None), "Module", None)  # gone in 2.0
    places = {
        STEP: [(mx.gluon.Trainer, "step"), (mx.gluon.Trainer, "update"), (module, "update")],
        FORWARD: [(mx.gluon.Block, "__call__"), (mx.gluon.HybridBlock, "__call__"),
                  (module, "forward"), (mx.executor.Executor, "forward")],
        SYNC: [(mx.nd.NDArray, "asnumpy"), (mx.nd.NDArray, "wait_to_read"), (mx.nd, "waitall")],
    }  # type: Dict[str, Any]
    for kind in kinds:
        for owner, name in places.get(kind, ()):
            hook(owner, name, kind, afterwards=kind != FORWARD)
        if kind == OPERATOR:
            calls.intercept_operators(on_operator)
