"""Kernels of one operator each, through the NDArray API that every version has."""
from functools import partial

import mxnet as mx
import numpy as np
from mxnet import autograd  # in old versions, only Gluon imports it

from ..core.hints import Any, Callable, Dict, Tuple
from . import numpy_operators
from .kernel import CUDNN, Kernel, Unsupported, numbers

nd = mx.nd
LARGE = 640  # buildcheck.model.kernels turns this product's time into a throughput


def simple(on_mxnet, on_numpy, *inputs):
    # type: (Callable[..., Any], Callable[..., Any], *Any) -> Kernel
    arrays = [nd.array(values) for values in inputs]
    return Kernel(lambda: [on_mxnet(*arrays)], lambda: [on_numpy(*inputs)])


def gemm(size, repeats):
    # type: (int, int) -> Kernel
    return simple(lambda a, b: [nd.dot(a, b) for _ in range(repeats)][-1], numpy_operators.matmul,
                  numbers(1, size, size), numbers(2, size, size))


def numpy_gemm():
    # type: () -> Kernel
    left, right = numbers(1, LARGE, LARGE), numbers(2, LARGE, LARGE)
    return Kernel(lambda: [np.dot(left, right)], lambda: [numpy_operators.matmul(left, right)])


def fully_connected():
    # type: () -> Kernel
    return simple(lambda x, w, b: nd.FullyConnected(x, w, b, num_hidden=512),
                  lambda x, w, b: numpy_operators.matmul(x, w.T) + b,
                  numbers(1, 128, 1024), numbers(2, 512, 1024), numbers(3, 512))


def convolution(shape, filters, size, pad, depthwise, backward):
    # type: (Tuple[int, ...], int, Tuple[int, int], Tuple[int, int], bool, bool) -> Kernel
    data = numbers(1, *shape)
    weight = numbers(2, filters, 1 if depthwise else shape[1], *size)
    convolve = partial(nd.Convolution, kernel=size, pad=pad, num_filter=filters, no_bias=True,
                       num_group=filters if depthwise else 1, **CUDNN)
    if not backward:
        return simple(convolve, partial(numpy_operators.convolution, pad=pad, depthwise=depthwise),
                      data, weight)
    head = numbers(3, shape[0], filters,
                   *[shape[2 + axis] + 2 * pad[axis] - size[axis] + 1 for axis in (0, 1)])
    x, w, h = nd.array(data), nd.array(weight), nd.array(head)
    x.attach_grad()
    w.attach_grad()

    def run():
        # type: () -> Any
        with autograd.record():
            output = convolve(x, w)
        output.backward(h)
        return [x.grad, w.grad]
    return Kernel(run, lambda: numpy_operators.convolution_gradients(
        data, weight, pad, head, depthwise))


def pooling():
    # type: () -> Kernel
    pool = partial(nd.Pooling, kernel=(3, 3), stride=(2, 2), pad=(1, 1), pool_type="max", **CUDNN)
    return simple(pool, partial(numpy_operators.max_pool, size=3, stride=2, pad=1),
                  numbers(1, 2, 64, 56, 56))


def batch_norm():
    # type: () -> Kernel
    return simple(partial(nd.BatchNorm, fix_gamma=False, eps=1e-3, **CUDNN),
                  numpy_operators.batch_norm,
                  numbers(1, 4, 64, 56, 56), numbers(2, 64), numbers(3, 64), numbers(4, 64),
                  numbers(5, 64) + 2)


def elementwise():
    # type: () -> Kernel
    return simple(lambda a, b: nd.sqrt(nd.abs(a * b - a)), lambda a, b: np.sqrt(abs(a * b - a)),
                  numbers(1, 512, 512), numbers(2, 512, 512))


def lstm():
    # type: () -> Kernel
    if mx.__version__.startswith(("0.", "1.0.", "1.1.")):  # asking would abort the process
        raise Unsupported("the fused RNN operator runs on the CPU only from MXNet 1.2")
    steps, batch, size = 16, 16, 128
    data, bias = numbers(1, steps, batch, size), numbers(4, 4 * size) / 8
    weights = [numbers(seed, 4 * size, size) / 8 for seed in (2, 3)]
    packed = np.concatenate([weight.ravel() for weight in weights] + [bias, bias * 0])
    arrays = [nd.array(data), nd.array(packed)] + [nd.zeros((1, batch, size)) for _ in "hc"]
    layer = partial(nd.RNN, state_size=size, num_layers=1, mode="lstm", state_outputs=True)
    return Kernel(lambda: layer(*arrays)[:1],
                  lambda: [numpy_operators.lstm(data, weights[0], weights[1], bias)])


def dispatch():
    # type: () -> Kernel
    def count_up(value):
        # type: (Any) -> Any
        for _ in range(50):
            value = value + 1
        return value
    return simple(count_up, count_up, numbers(1, 4))


KERNELS = {
    "gemm-small": partial(gemm, 128, 10),
    "gemm-large": partial(gemm, LARGE, 1),
    "numpy-gemm": numpy_gemm,
    "fully-connected": fully_connected,
    "pooling": pooling,
    "batchnorm": batch_norm,
    "softmax": lambda: simple(nd.softmax, numpy_operators.softmax, numbers(1, 256, 1000)),
    "elementwise": elementwise,
    "reduction": lambda: simple(partial(nd.sum, axis=1), partial(np.sum, axis=1),
                                numbers(1, 256, 512)),
    "transpose": lambda: simple(partial(nd.transpose, axes=(0, 2, 3, 1)),
                                partial(np.transpose, axes=(0, 2, 3, 1)),
                                numbers(1, 2, 48, 56, 56)),
    "broadcast": lambda: simple(nd.broadcast_mul, np.multiply,
                                numbers(1, 2, 48, 56, 56), numbers(2, 1, 48, 1, 1)),
    "lstm": lstm,
    "dispatch": dispatch,
}  # type: Dict[str, Callable[[], Kernel]]

for _name, _shape, _filters, _size, _pad in (
    ("conv-3x3", (2, 64, 28, 28), 64, (3, 3), (1, 1)),
    ("conv-1x1", (2, 128, 28, 28), 256, (1, 1), (0, 0)),
    ("conv-depthwise", (2, 64, 28, 28), 64, (3, 3), (1, 1)),
    ("conv-wide", (4, 1, 168, 64), 100, (6, 64), (0, 0)),  # one window spans every series
):
    _build = partial(convolution, _shape, _filters, _size, _pad, _name == "conv-depthwise")
    KERNELS[_name] = partial(_build, False)
    KERNELS[_name + "-backward"] = partial(_build, True)
