"""tensorflow_eager.py slow|quick: a tf.function trains on what a tf.data pipeline gives it."""

import sys
import time
from typing import Any

import numpy as np
import tensorflow as tf

batch = np.random.rand(256, 784).astype("float32")
weights = tf.Variable(tf.random.normal((784, 1024), stddev=0.01))


def batches() -> Any:
    while True:
        time.sleep(0.05 if "slow" in sys.argv else 0)
        yield batch


def train(given: Any) -> None:
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean(tf.square(tf.matmul(given, weights) - 1))
    weights.assign_sub(1e-4 * tape.gradient(loss, weights))


step = tf.function(train)
for given in tf.data.Dataset.from_generator(batches, output_signature=tf.TensorSpec(batch.shape)):
    step(given)
