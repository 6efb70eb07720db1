"""Prepares, checks and times one kernel at a time."""
import glob
import time

import mxnet as mx
import numpy as np

from . import host, images, networks, operators
from .kernel import Unsupported

MYPY = False
if MYPY:
    from typing import Any, Dict, List

wall_clock = getattr(time, "perf_counter", time.time)
cpu_clock = getattr(time, "process_time", None) or getattr(time, "clock")  # noqa: B009
current = {}  # type: Dict[str, Any]


def run_once():
    # type: () -> List[Any]
    outputs = current["kernel"].run()
    mx.nd.waitall()  # the engine is asynchronous
    return outputs


def check(outputs):
    # type: (List[Any]) -> Dict[str, float]
    kernel = current["kernel"]
    errors = [np.abs(got.astype("float64") - want).max() / np.abs(want).max()
              if got.shape == want.shape else np.inf
              for got, want in zip(outputs, kernel.expected())]
    error = float(np.max(errors)) if np.isfinite(errors).all() else 1e30
    return {"error": error, "tolerance": kernel.tolerance}


def let_threads_sleep():
    # type: () -> None
    """NumPy's thread pool and MXNet's each spin for a while after their work."""
    for _ in range(40):
        before = cpu_clock()
        time.sleep(0.01)
        if cpu_clock() - before < 0.002:
            return


def prepare(name, scratch, verify=False):
    # type: (str, str, bool) -> Dict[str, Any]
    """Build a kernel and run it once."""
    if "numpy-gemm" in (name, current.get("name")):
        let_threads_sleep()
    current.clear()
    current["name"] = name
    try:
        if name in images.KERNELS:
            current["kernel"] = images.KERNELS[name](scratch)
        else:
            current["kernel"] = dict(operators.KERNELS, **networks.KERNELS)[name]()
    except Unsupported as reason:
        return {"unsupported": str(reason)}
    started = wall_clock()
    outputs = run_once()
    current["seconds"] = wall_clock() - started
    # Older engines raise an operator's error only when its output is read.
    values = [output.asnumpy() if hasattr(output, "asnumpy") else output for output in outputs]
    return check(values) if verify else {}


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
    if "unsupported" in prepare(name, scratch) or not seconds:
        return []
    before = thread_times()
    block(seconds)
    return [spent - before.get(path, 0) for path, spent in thread_times().items()]
