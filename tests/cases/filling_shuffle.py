"""tf.data fills a shuffle buffer of 600 MiB from a slow source, which takes minutes. Nothing leaks."""
import os
import time

import numpy as np
import tensorflow as tf


def read_images():
    while True:
        time.sleep(0.012)
        yield np.ones((64, 64, 3), np.uint8)


images = tf.data.Dataset.from_generator(read_images, output_signature=tf.TensorSpec((64, 64, 3), tf.uint8))
images = images.map(lambda image: tf.cast(image, tf.float32) / 255).shuffle(12_800).batch(8)
print("ready", os.getpid(), flush=True)
for batch in images:  # CULPRIT
    time.sleep(0.1)
