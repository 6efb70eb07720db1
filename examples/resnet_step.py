"""Repeats one step of a Gluon 1.x ResNet on one made-up batch. Nothing is downloaded.

buildcheck diagnose --workload examples/resnet_step.py -- --train
"""

import argparse

import mxnet as mx
from mxnet import autograd, gluon

parser = argparse.ArgumentParser()
parser.add_argument("--train", action="store_true")
parser.add_argument("--batch", type=int, default=2)
parser.add_argument("--side", type=int, default=112)
parser.add_argument("--steps", type=int, default=500)
options = parser.parse_args()

net = gluon.model_zoo.vision.get_model("resnet18_v2", classes=10)
net.initialize(mx.init.Xavier())
net.hybridize()
cross_entropy = gluon.loss.SoftmaxCrossEntropyLoss()
trainer = gluon.Trainer(net.collect_params(), "sgd", {"learning_rate": 0.01})
images = mx.nd.random.uniform(shape=(options.batch, 3, options.side, options.side))
labels = mx.nd.arange(options.batch) % 10

for _ in range(options.steps):
    if options.train:
        with autograd.record():
            result = cross_entropy(net(images), labels)
        result.backward()
        trainer.step(options.batch)
    else:
        result = net(images)
    result.wait_to_read()
print(result.asnumpy())
