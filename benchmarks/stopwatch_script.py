"""stopwatch_script.py PICTURE KERNEL ...: imports MXNet, waits for a line, then times each kernel.

It runs inside MXNet's interpreter, and shares no code with buildcheck.
"""

import json
import sys
import time
from collections.abc import Callable
from statistics import median
from types import SimpleNamespace
from typing import Any

import numpy as np

# Nothing here loads data, and in MXNet 1.2 this module is a syntax error from Python 3.8 on.
UNUSED: Any = SimpleNamespace(DataLoader=object)
sys.modules["mxnet.gluon.data.dataloader"] = UNUSED

import mxnet as mx  # noqa: E402

SECONDS, LEAST_CALLS = 0.15, 3
nd = mx.nd


def array(*shape: int) -> Any:
    return nd.array(np.random.RandomState(0).uniform(-1, 1, shape))


def convolution() -> Callable[[], Any]:
    images, weights = array(2, 64, 28, 28), array(64, 64, 3, 3)
    return lambda: nd.Convolution(
        images, weights, kernel=(3, 3), pad=(1, 1), num_filter=64, no_bias=True
    )


def product() -> Callable[[], Any]:
    matrix = array(640, 640)
    return lambda: nd.dot(matrix, matrix)


def pooling() -> Callable[[], Any]:
    images = array(2, 64, 56, 56)
    return lambda: nd.Pooling(images, kernel=(3, 3), stride=(2, 2), pad=(1, 1), pool_type="max")


def softmax() -> Callable[[], Any]:
    scores = array(256, 1000)
    return lambda: nd.softmax(scores)


def decoding() -> Callable[[], Any]:
    with open(sys.argv[1], "rb") as picture:
        encoded = picture.read()
    return lambda: mx.image.imdecode(encoded)


KERNELS = {
    "conv-3x3": convolution,
    "gemm-large": product,
    "pooling": pooling,
    "softmax": softmax,
    "jpeg-decode": decoding,
}


def measure(call: Callable[[], Any]) -> dict[str, float]:
    checksum = float(np.square(call().asnumpy().astype("float64")).sum())
    times: list[float] = []
    while len(times) < LEAST_CALLS or sum(times) < SECONDS:
        started = time.perf_counter()
        call().wait_to_read()
        times.append(time.perf_counter() - started)
    return {"seconds": median(times), "checksum": checksum}


if __name__ == "__main__":
    print(mx.__file__, flush=True)
    sys.stdin.readline()
    print(json.dumps([measure(KERNELS[name]()) for name in sys.argv[2:]]))
