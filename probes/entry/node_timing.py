"""Takes the short timing of `--measure`, alike in the collector and on a live node."""
import contextlib
import errno
import socket
import time

from ..core import host
from ..core.hints import Any, Dict, Iterator, List
from . import survey

KERNELS = ("gemm-large", "conv-3x3")  # the BLAS's threads, and MXNet's own
PROCESSES, BLOCKS = 3, 3
BLOCK_SECONDS = 0.15  # longer than a cgroup's period
TURN = "\0buildcheck-timing"  # an abstract name: no file, and it is freed when its holder dies


@contextlib.contextmanager
def turn(patience):
    # type: (float) -> Iterator[None]
    """Let one collector on a host run at a time. The socket is only a lock, and never listens."""
    if not patience:
        yield
        return
    deadline = time.time() + patience
    with contextlib.closing(socket.socket(socket.AF_UNIX)) as lock:
        while time.time() < deadline:
            try:
                lock.bind(TURN)
                break
            except socket.error as error:
                if error.errno != errno.EADDRINUSE:
                    break  # the record still shows who ran at the same time
                time.sleep(0.2)
        yield


def take(agent, plan):
    # type: (Any, Dict[str, Any]) -> Dict[str, Any]
    seconds = dict((name, []) for name in KERNELS)  # type: Dict[str, List[float]]
    started, before = time.time(), host.cpu_seconds()
    try:
        for _ in range(PROCESSES):
            with survey.asking(agent, plan) as ask:
                ask("locate", package_root=plan["package_root"], fallbacks=plan["fallbacks"])
                ask("load", library=plan["library"], bridged=plan["bridged"],
                    cached=plan["cached"], quickly=True)
                for name in KERNELS:
                    ask("prepare", name=name, scratch=agent.scratch)
                    seconds[name] += [ask("block", seconds=BLOCK_SECONDS)["seconds"]
                                      for _ in range(BLOCKS)]
    except survey.Stopped as stopped:
        return {"stopped": stopped.reply}
    spent = dict((name, now - before[name]) for name, now in host.cpu_seconds().items())
    wall = max(spent["wall"], 0.01)
    return {"seconds": seconds, "started": started, "ended": time.time(),
            "other_cores": max(0.0, spent["busy"] - spent["ours"]) / wall,
            "stolen_cores": spent["stolen"] / wall}
