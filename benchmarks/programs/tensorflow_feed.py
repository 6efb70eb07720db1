"""tensorflow_feed.py lists|arrays [float64]: trains through feed_dict, on TensorFlow 1 or 2."""

import sys

import numpy as np
import tensorflow.compat.v1 as tf

tf.disable_eager_execution()
dtype = tf.float64 if "float64" in sys.argv else tf.float32
given = tf.placeholder(dtype, (None, 784))
hidden = given
for inputs, outputs in ((784, 512), (512, 512), (512, 10)):
    weights = tf.Variable(tf.random_normal((inputs, outputs), stddev=0.01, dtype=dtype))
    hidden = tf.nn.relu(tf.matmul(hidden, weights))
train = tf.train.GradientDescentOptimizer(1e-4).minimize(tf.reduce_mean(tf.square(hidden - 1)))

batch = np.random.rand(512, 784).astype(dtype.as_numpy_dtype)
with tf.Session() as session:
    session.run(tf.global_variables_initializer())
    for _ in range(100000):
        session.run(train, {given: batch.tolist() if "lists" in sys.argv else batch})
