"""Writes the dumps beside it, on any MXNet: python record.py NAME STEPS infer|train|fused|eager"""

import sys

import mxnet as mx

name, steps, mode = sys.argv[1], int(sys.argv[2]), sys.argv[3]

net = mx.sym.Convolution(mx.sym.Variable("data"), kernel=(3, 3), num_filter=32)
net = mx.sym.Activation(mx.sym.BatchNorm(net), act_type="relu")
net = mx.sym.Pooling(net, kernel=(2, 2), stride=(2, 2), pool_type="max")
net = mx.sym.FullyConnected(net, num_hidden=10)
if mode == "fused":
    net = net.get_backend_symbol("MKLDNN")
bind = getattr(net, "simple_bind", None) or net._simple_bind
executor = bind(mx.cpu(), data=(8, 32, 32, 32), grad_req="write" if mode == "train" else "null")
for array in executor.arg_dict.values():
    array[:] = 0.1
head, square = mx.nd.ones((8, 10)), mx.nd.ones((256, 256))


def step():
    if mode == "eager":
        return (mx.nd.dot(square, square) + square).asnumpy()
    output = executor.forward(is_train=mode == "train")[0]
    if mode == "train":
        executor.backward([head])
    return output.asnumpy()


def save(suffix, text):
    with open(name + suffix, "w") as file:
        file.write(text)


step()
mx.nd.waitall()
modern = hasattr(mx.profiler, "set_config")
if modern:
    mx.profiler.set_config(profile_all=True, aggregate_stats=True, filename=name + ".trace.json")
else:
    mx.profiler.profiler_set_config(mode="all", filename=name + ".trace.json")
set_state = mx.profiler.set_state if modern else mx.profiler.profiler_set_state
set_state("run")
for _ in range(steps):
    step()
mx.nd.waitall()
set_state("stop")
if modern:
    mx.profiler.dump()
    save(".table.txt", mx.profiler.dumps())
    if "format" in mx.profiler.dumps.__code__.co_varnames:
        save(".aggregate.json", mx.profiler.dumps(format="json"))
else:
    mx.profiler.dump_profile()
