"""Trains an MNIST-sized convolutional network with Gluon 1.x, on made-up digits.

buildcheck diagnose --workload examples/mnist_cnn.py -- --batch 32
"""

import argparse
import logging

import mxnet as mx
import numpy as np
from mxnet import autograd, gluon

parser = argparse.ArgumentParser()
parser.add_argument("--batch", type=int, default=64)
parser.add_argument("--epochs", type=int, default=20)
options = parser.parse_args()
logging.basicConfig(level=logging.INFO)

# Each class is a pattern of its own under noise, so there is something to learn.
labels = np.random.randint(10, size=4096)
images = np.random.rand(10, 1, 28, 28)[labels] + np.random.rand(len(labels), 1, 28, 28)
digits = mx.io.NDArrayIter(images.astype("float32"), labels.astype("float32"), options.batch)

net = gluon.nn.HybridSequential()
for channels in (32, 64):
    net.add(gluon.nn.Conv2D(channels, 5, padding=2, strides=2, activation="relu"))
    net.add(gluon.nn.Conv2D(channels, 3, padding=1, activation="relu"))
net.add(gluon.nn.Dense(64, activation="relu"))
net.add(gluon.nn.Dense(10))
net.initialize(mx.init.Xavier())
net.hybridize()
cross_entropy = gluon.loss.SoftmaxCrossEntropyLoss()
trainer = gluon.Trainer(net.collect_params(), "sgd", {"learning_rate": 0.05})

for epoch in range(options.epochs):
    digits.reset()
    losses = []
    for batch in digits:
        with autograd.record():
            loss = cross_entropy(net(batch.data[0]), batch.label[0])
        loss.backward()
        trainer.step(options.batch)
        losses.append(loss.mean().asscalar())
    logging.info("epoch %d: loss %.4f", epoch, np.mean(losses))
