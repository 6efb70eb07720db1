"""Forecasts several series at once: wide convolutions feed a GRU. Uses Module, so MXNet 1.x.

    buildcheck diagnose pip:mxnet-mkl==1.4.1 --against pip:mxnet==1.1.0.post0 \\
        --workload examples/time_series.py
"""

import argparse
import logging

import mxnet as mx
import numpy as np

SERIES, WINDOW, FILTERS, HIDDEN, POOL = 64, 48, 32, 32, 4

parser = argparse.ArgumentParser()
parser.add_argument("--batch", type=int, default=32)
parser.add_argument("--epochs", type=int, default=50)
options = parser.parse_args()
logging.basicConfig(level=logging.INFO)

hours = np.arange(1024 + WINDOW)[:, None]
values = np.sin(hours / np.random.uniform(3, 30, SERIES)) + np.random.rand(len(hours), SERIES) / 5
windows = np.stack([values[start : start + WINDOW] for start in range(1024)])
history = mx.io.NDArrayIter(
    windows[:, None].astype("float32"),
    values[WINDOW:].astype("float32"),
    options.batch,
    label_name="next",
)

data = mx.sym.Variable("data")
features = []
for span in (5, 11, 17):  # each filter sees every series over this many steps
    found = mx.sym.Convolution(data, kernel=(span, SERIES), pad=(span // 2, 0), num_filter=FILTERS)
    found = mx.sym.Activation(found, act_type="relu")
    features.append(mx.sym.Pooling(found, kernel=(POOL, 1), stride=(POOL, 1), pool_type="max"))
steps = mx.sym.transpose(mx.sym.reshape(mx.sym.concat(*features), (0, 0, -1)), (0, 2, 1))
states, _ = mx.rnn.GRUCell(HIDDEN).unroll(WINDOW // POOL, steps, merge_outputs=False)
forecast = mx.sym.FullyConnected(states[-1], num_hidden=SERIES)
error = mx.sym.LinearRegressionOutput(forecast, mx.sym.Variable("next"))

model = mx.mod.Module(error, label_names=["next"])
model.fit(history, eval_metric="rmse", optimizer="adam", num_epoch=options.epochs)
