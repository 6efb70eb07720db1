"""waiting.py HOW [WHERE]: each step waits 100 ms for something. It prints its own time a step."""

import multiprocessing
import os
import socket
import subprocess
import sys
import time
from collections.abc import Callable

PERIOD, SKIPPED, STEPS = 0.1, 40, int(os.environ.get("STEPS", "100"))


def produce(queue: "multiprocessing.Queue[int]") -> None:
    while True:
        time.sleep(PERIOD)
        queue.put(1)


def waiter(how: str) -> Callable[[], object]:
    if how == "sleep":
        return lambda: time.sleep(PERIOD)
    if how == "child":
        ticking = f"while sleep {PERIOD}; do echo; done"
        child = subprocess.Popen(["sh", "-c", ticking], stdout=subprocess.PIPE)
        assert child.stdout
        return child.stdout.readline
    if how == "queue":
        queue: multiprocessing.Queue[int] = multiprocessing.Queue()
        multiprocessing.Process(target=produce, args=(queue,), daemon=True).start()
        return queue.get
    if how == "read":
        return open(sys.argv[2], "rb").readline
    return socket.create_connection(("127.0.0.1", int(sys.argv[2]))).makefile("rb").readline


wait = waiter(sys.argv[1])  # before the import, so that a backlog gathers meanwhile

import mxnet as mx  # noqa: E402

for step in range(STEPS):
    if step == SKIPPED:
        began = time.perf_counter()
    wait()
    mx.nd.dot(mx.nd.ones((100, 100)), mx.nd.ones((100, 100))).wait_to_read()
print((time.perf_counter() - began) / (STEPS - SKIPPED))
