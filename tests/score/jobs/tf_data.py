"""A tf.data pipeline that feeds a tf.function: tf_data.py MODE."""
import sys
import time

import tensorflow as tf

MODE = sys.argv[1]
tf.config.threading.set_intra_op_parallelism_threads(1)
kernel = tf.Variable(tf.random.normal((3, 3, 3, 8)))


@tf.function
def train(images, rate):
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean(tf.nn.conv2d(images, kernel, 1, "SAME") ** 2)  # ALLOCATES retraced
    kernel.assign_sub(rate * tape.gradient(loss, kernel))  # ALLOCATES retraced
    return loss


data = tf.data.Dataset.range(100_000).map(lambda _: tf.random.uniform((64, 64, 3)))
if MODE == "shuffled":
    data = data.shuffle(3000)
examples, arrays, losses = [], [], []
for step, images in enumerate(data.batch(8).prefetch(2).take(2500)):
    rate = 0.01 / (1 + step)
    losses.append(float(train(images, rate if MODE == "retraced" else tf.constant(rate))))  # CULPRIT retraced
    if MODE == "kept_tensors":
        examples.append(images)  # CULPRIT kept_tensors
    elif MODE == "kept_arrays":
        arrays.append(images.numpy())  # CULPRIT kept_arrays
    time.sleep(0.08)
