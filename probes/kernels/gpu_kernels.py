"""Kernels that mean something only on a GPU."""
import mxnet as mx

from ..core.hints import Any, Callable, Dict, List
from . import numpy_operators
from .kernel import Kernel, numbers

HALF_SIDE, CHECKED_ROWS = 2048, 16


def copy(to_device):
    # type: (bool) -> Kernel
    """Copy a batch of 32 images from pageable memory, as a data loader gives it, or back."""
    values = numbers(1, 32, 3, 224, 224)
    ends = [mx.nd.array(values, ctx=mx.cpu()), mx.nd.array(values)]
    source, destination = ends if to_device else ends[::-1]
    destination[:] = 0
    return Kernel(lambda: [source.copyto(destination)], lambda: [values])


def half_gemm():
    # type: () -> Kernel
    values = [(numbers(seed, HALF_SIDE, HALF_SIDE) / 8).astype("float16") for seed in (1, 2)]
    left, right = [mx.nd.array(matrix, dtype="float16") for matrix in values]
    exact = [matrix.astype("float32") for matrix in values]

    def run():
        # type: () -> List[Any]
        product = mx.nd.FullyConnected(left, right, num_hidden=HALF_SIDE, no_bias=True)
        return [product[:CHECKED_ROWS]]
    return Kernel(run, lambda: [numpy_operators.matmul(exact[0][:CHECKED_ROWS], exact[1].T)], 1e-2)


KERNELS = {
    "copy-to-gpu": lambda: copy(True), "copy-from-gpu": lambda: copy(False), "gemm-fp16": half_gemm,
}  # type: Dict[str, Callable[[], Kernel]]
