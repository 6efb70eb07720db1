"""Workloads with one fault each, and their healthy twins: planted_script.py NAME [--healthy].

It runs inside MXNet's interpreter, as a user's script would. The tests use it too.
"""

import sys
import time
from collections.abc import Iterable
from itertools import repeat
from typing import Any

import mxnet as mx
import numpy as np
from mxnet import autograd, gluon

FAULTY = "--healthy" not in sys.argv
STEPS = 100_000


def dense(width: int, depth: int) -> Any:
    net = gluon.nn.HybridSequential()
    net.add(*[gluon.nn.Dense(width, activation="tanh") for _ in range(depth)])
    net.initialize(mx.init.Xavier())
    return net


def train(net: Any, epochs: Iterable[Iterable[Any]]) -> None:
    trainer = gluon.Trainer(net.collect_params(), "sgd", {"learning_rate": 1e-4})
    for batches in epochs:
        for batch in batches:
            with autograd.record():
                loss = net(batch.as_in_context(mx.cpu())).sum()
            loss.backward()
            trainer.step(len(batch))
            loss.asscalar()


def fetch(row: Any) -> Any:
    if FAULTY:
        time.sleep(0.004)
    return row


def loader(workers: int = 0) -> None:
    rows = gluon.data.SimpleDataset(np.random.rand(2048, 1024).astype("float32")).transform(fetch)
    net = dense(1024, 3)
    net.hybridize()
    train(net, repeat(gluon.data.DataLoader(rows, 64, num_workers=workers), STEPS))


def doubles() -> None:
    dtype = "float64" if FAULTY else "float32"
    net = dense(512, 3)
    net.cast(dtype)
    net.hybridize()
    train(net, [repeat(mx.nd.array(np.random.rand(512, 512), dtype=dtype), STEPS)])


def tiny_operators() -> None:
    rows = [mx.nd.ones(8) for _ in range(1000)] if FAULTY else [mx.nd.ones((1000, 4000))]
    for _ in range(STEPS):
        rows = [row * 0.5 + 1 for row in rows]
        mx.nd.waitall()


def unhybridized() -> None:
    net = dense(8, 40)
    if not FAULTY:
        net.hybridize()
    batch = mx.nd.ones((4, 8))
    for _ in range(STEPS):
        net(batch).wait_to_read()


def channels_last() -> None:
    images = mx.nd.ones((8, 64, 64, 16) if FAULTY else (8, 16, 64, 64))
    weights = mx.nd.ones((16, 16, 1, 1)) / 16
    for _ in range(STEPS):
        x = images
        for _ in range(3):
            x = x.transpose((0, 3, 1, 2)) if FAULTY else x
            x = mx.nd.Convolution(x, weights, kernel=(1, 1), num_filter=16, no_bias=True)
            x = x.transpose((0, 2, 3, 1)) if FAULTY else x
        x.wait_to_read()


def denormals() -> None:
    weights = np.random.rand(512, 512)
    weights[::2] *= 1e-39 if FAULTY else 0
    dense_weights, batch = mx.nd.array(weights), mx.nd.random.uniform(shape=(128, 512))
    for _ in range(STEPS):
        mx.nd.FullyConnected(batch, dense_weights, num_hidden=512, no_bias=True).wait_to_read()


def products() -> None:
    matrix = mx.nd.random.uniform(shape=(512, 512))
    for _ in range(STEPS):
        mx.nd.dot(matrix, matrix).wait_to_read()


def transposes() -> None:
    matrix = mx.nd.random.uniform(shape=(1024, 1024))
    for _ in range(STEPS):
        mx.nd.transpose(matrix).wait_to_read()


if __name__ == "__main__":
    if sys.argv[1] == "forked_loader":
        loader(workers=2)
    else:
        globals()[sys.argv[1]]()
