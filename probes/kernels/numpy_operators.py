"""Computes the operators in plain NumPy, to check MXNet's results against."""
import numpy as np

from ..core.hints import Any, Iterator, List, Tuple


def matmul(left, right):
    # type: (Any, Any) -> Any
    """Multiply without NumPy's BLAS, which may miscompute too, and spin into the timing."""
    return np.einsum("ij,jk->ik", left, np.ascontiguousarray(right))


def padded(data, pad, value=0.0):
    # type: (Any, Tuple[int, int], float) -> Any
    widths = ((0, 0), (0, 0), (pad[0], pad[0]), (pad[1], pad[1]))
    return np.pad(data, widths, "constant", constant_values=value)


def taps(data, size, stride):
    # type: (Any, Tuple[int, int], int) -> Iterator[Tuple[int, int, Any]]
    """Yield each position in a sliding window, with the view of the data that it passes over."""
    height, width = data.shape[2] - size[0] + 1, data.shape[3] - size[1] + 1
    for row in range(size[0]):
        for column in range(size[1]):
            yield row, column, data[:, :, row:row + height:stride, column:column + width:stride]


def by_channel(data):
    # type: (Any) -> Any
    return data.transpose(1, 0, 2, 3).reshape(data.shape[1], -1)


def mix_channels(matrix, data, depthwise):
    # type: (Any, Any, bool) -> Any
    if depthwise:
        return data * matrix.reshape(1, -1, 1, 1)
    mixed = matmul(np.ascontiguousarray(matrix), by_channel(data))
    return mixed.reshape((-1, data.shape[0]) + data.shape[2:]).transpose(1, 0, 2, 3)


def convolution(data, weight, pad, stride=1, depthwise=False):
    # type: (Any, Any, Tuple[int, int], int, bool) -> Any
    return sum(mix_channels(weight[:, :, row, column], view, depthwise)
               for row, column, view in taps(padded(data, pad), weight.shape[2:], stride))


def convolution_gradients(data, weight, pad, head, depthwise):
    # type: (Any, Any, Tuple[int, int], Any, bool) -> List[Any]
    wide = padded(data, pad)
    of_data, of_weight = np.zeros_like(wide), np.zeros_like(weight)
    for row, column, view in taps(of_data, weight.shape[2:], 1):
        view += mix_channels(weight[:, :, row, column].T, head, depthwise)
    for row, column, view in taps(wide, weight.shape[2:], 1):
        if depthwise:
            of_weight[:, 0, row, column] = (view * head).sum(axis=(0, 2, 3))
        else:
            of_weight[:, :, row, column] = matmul(by_channel(head), by_channel(view).T)
    return [of_data[:, :, pad[0]:pad[0] + data.shape[2], pad[1]:pad[1] + data.shape[3]], of_weight]


def max_pool(data, size, stride, pad):
    # type: (Any, int, int, int) -> Any
    views = taps(padded(data, (pad, pad), -np.inf), (size, size), stride)
    return np.max([view for _, _, view in views], axis=0)


def batch_norm(data, gamma, beta, mean, variance):
    # type: (Any, Any, Any, Any, Any) -> Any
    gamma, beta, mean, variance = [x.reshape(1, -1, 1, 1) for x in (gamma, beta, mean, variance)]
    return (data - mean) / np.sqrt(variance + 1e-3) * gamma + beta


def softmax(data):
    # type: (Any) -> Any
    powers = np.exp(data - data.max(axis=1, keepdims=True))
    return powers / powers.sum(axis=1, keepdims=True)


def lstm(data, input_weight, state_weight, bias):
    # type: (Any, Any, Any, Any) -> Any
    state = cell = np.zeros((data.shape[1], state_weight.shape[1]), "float32")
    outputs = []
    for step in data:
        gates = np.split(matmul(step, input_weight.T) + matmul(state, state_weight.T) + bias, 4, 1)
        enter, forget, _, leave = [1 / (1 + np.exp(-gate)) for gate in gates]
        cell = forget * cell + enter * np.tanh(gates[2])
        state = leave * np.tanh(cell)
        outputs.append(state)
    return np.array(outputs)
