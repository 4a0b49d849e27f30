"""Keeps TensorFlow's tensors and variables in several ways, on the test doubles.

Each line of input is a JSON string of statements. After each it prints the bytes in use on the GPU.
"""
import gc
import json
import os
import sys
import time

import numpy as np
import tensorflow as tf

POOL_MIB = 1024

tf.config.set_logical_device_configuration(tf.config.list_physical_devices("GPU")[0],
                                           [tf.config.LogicalDeviceConfiguration(POOL_MIB)])


def tensor_of(mib, device="GPU:0"):
    with tf.device(device):
        return tf.constant(np.zeros((mib * 256, 1024), "float32"))


def fill():
    global batches, first, heads, weights, mirrored
    batches, weights = [], []
    for _ in range(6):
        tensor_of(8)
        batches.append(tensor_of(8))
        weights.append(tf.Variable(tensor_of(4)))
    first = batches[0]
    heads = [tensor_of(10)[2:4] for _ in range(4)]
    cycle = [tensor_of(5)]
    cycle.append(cycle)
    mirrored = tensor_of(7, "CPU:0")
    with tf.device("GPU:0"):
        tf.identity(mirrored)


def compute_on_host():
    """The doubles cannot run a function that XLA compiles."""
    global compiled, on_host
    with tf.device("CPU:0"):
        compiled = tf.function(lambda old: old + 1, jit_compile=True)(tensor_of(30, "CPU:0"))
        on_host = [tf.Variable(tf.fill([1 << 20], float(n))) for n in range(9)]


def hide():
    """Only C++ keeps this one."""
    global capsule
    capsule = tf.experimental.dlpack.to_dlpack(tensor_of(9))


def leak():
    while True:
        results.append(tensor_of(1))  # ALLOCATES
        time.sleep(0.1)


gc.disable()
results = []
print("ready", os.getpid(), flush=True)
for line in sys.stdin:
    exec(json.loads(line))
    print("done", json.dumps([tf.config.experimental.get_memory_info("GPU:0")["current"]]), flush=True)
