"""A WSGI model server: gunicorn --workers 2 model_server:application"""

import mxnet as mx
from mxnet.gluon import nn

network = nn.HybridSequential()
network.add(nn.Conv2D(32, 3, activation="relu"), nn.MaxPool2D(), nn.Dense(10))
network.initialize()
network.hybridize()


def application(environ, start_response):
    scores = network(mx.nd.ones((1, 3, 64, 64)))
    start_response("200 OK", [("Content-Type", "text/plain")])
    return [b"%d\n" % scores.asnumpy().argmax()]
