"""Prepares, checks and times one kernel at a time."""
import glob
import time

import mxnet as mx
import numpy as np

from . import host, images, networks, operators, oracle
from .kernel import Unsupported

MYPY = False
if MYPY:
    from typing import Any, Dict, List, Optional

wall_clock = getattr(time, "perf_counter", time.time)
cpu_clock = getattr(time, "process_time", None) or getattr(time, "clock")  # noqa: B009
current = {}  # type: Dict[str, Any]


def run_once():
    # type: () -> List[Any]
    outputs = current["kernel"].run()
    mx.nd.waitall()  # the engine is asynchronous
    return outputs


def prepare(name, scratch):
    # type: (str, str) -> Optional[str]
    """Build a kernel and run it once. Gives the reason if this build cannot."""
    current.clear()
    try:
        if name in images.KERNELS:
            current["kernel"] = images.KERNELS[name](scratch)
        else:
            current["kernel"] = dict(operators.KERNELS, **networks.KERNELS)[name]()
    except Unsupported as reason:
        return str(reason)
    started = wall_clock()
    for output in run_once():
        if hasattr(output, "wait_to_read"):
            output.wait_to_read()  # older engines raise an operator's error only here
    current["seconds"] = wall_clock() - started
    return None


def largest_error(outputs, expected):
    # type: (List[Any], List[Any]) -> float
    errors = [np.abs(got.astype("float64") - want).max() / np.abs(want).max()
              if got.shape == want.shape else np.inf for got, want in zip(outputs, expected)]
    return float(np.max(errors)) if np.isfinite(errors).all() else 1e30


def verify():
    # type: () -> Dict[str, float]
    kernel = current["kernel"]
    outputs = [out.asnumpy() if hasattr(out, "asnumpy") else out for out in run_once()]
    for use_blas in (True, False):
        oracle.use_blas = use_blas
        error = largest_error(outputs, kernel.expected())
        if error <= kernel.tolerance:
            break
    return {"error": error, "tolerance": kernel.tolerance}


def block(seconds):
    # type: (float) -> Dict[str, float]
    """Repeat the kernel for this long, and at least once."""
    if current["seconds"] < seconds / 2:
        run_once()  # the pause left caches cold and threads asleep
    calls, cpu_started, started = 0, cpu_clock(), wall_clock()
    while not calls or wall_clock() - started < seconds:
        run_once()
        calls += 1
    elapsed = wall_clock() - started
    current["seconds"] = elapsed / calls
    return {"seconds": elapsed / calls, "cores": (cpu_clock() - cpu_started) / elapsed}


def thread_times():
    # type: () -> Dict[str, int]
    return dict((path, int((host.contents(path) or "0").split()[0]))
                for path in glob.glob("/proc/self/task/*/schedstat"))


def exercise(name, scratch, seconds):
    # type: (str, str, float) -> List[int]
    """Run a kernel for what it logs, and give the nanoseconds that each thread worked on it."""
    if prepare(name, scratch) or not seconds:
        return []
    before = thread_times()
    block(seconds)
    return [spent - before.get(path, 0) for path, spent in thread_times().items()]
