"""Puts a tensor on TensorFlow's GPU for each line of input, which gives its MiB; prints the bytes in use."""
import os
import sys

import numpy as np
import tensorflow as tf

POOL_MIB = 1024

tf.config.set_logical_device_configuration(tf.config.list_physical_devices("GPU")[0],
                                           [tf.config.LogicalDeviceConfiguration(POOL_MIB)])
kept = []
print("ready", os.getpid(), flush=True)
for line in sys.stdin:
    with tf.device("GPU:0"):
        kept.append(tf.identity(np.zeros(int(line) << 18, "float32")))
    print("done", tf.config.experimental.get_memory_info("GPU:0")["current"], flush=True)
