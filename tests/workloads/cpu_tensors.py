"""Allocates host tensors on command, with the framework that the argument names."""
import os
import sys

if sys.argv[1] == "torch":
    import torch

    def tensor(size):
        return torch.empty(size, dtype=torch.uint8)
else:
    import tensorflow as tf

    def tensor(size):
        return tf.fill([size], tf.constant(1, tf.uint8))

MIB = 1 << 20
kept = []


def hold():
    kept.append(tensor(150 * MIB))  # LARGE
    for _ in range(7):
        kept.append(tensor(3 * MIB + 256))  # SMALL
        tensor(20 * MIB)  # TEMPORARY


tensor(MIB)
print("ready", os.getpid(), flush=True)
for line in sys.stdin:
    {"hold": hold, "drop": kept.clear}[line.strip()]()
    print("done", flush=True)
