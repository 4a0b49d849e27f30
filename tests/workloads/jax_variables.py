"""Keeps JAX's arrays in several ways, on the platform that its argument names.

Each line of input is a JSON string of statements. After each it prints a statistic of each device.
"""
import gc
import json
import os
import sys
import time

import jax
import numpy as np
from jax._src import hardware_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec

hardware_utils.has_visible_nvidia_gpu = lambda: True  # it looks for a device node
devices = jax.devices(sys.argv[1])


def array_of(mib, place=devices[0]):
    return jax.device_put(np.ones((mib * 256, 1024), "float32"), place).block_until_ready()


def fill():
    """Arrays of one size are made and dropped in turn, which leaves stale pointers to live ones."""
    global params, batches, first, deleted, elsewhere, sharded
    params, batches, deleted = {}, [], []
    for layer in range(12):
        array_of(2)
        deleted.append(array_of(2))
        deleted[-1].delete()
        params[layer] = {"kernel": array_of(2)}
        batches += array_of(2), array_of(2)
    first = batches[0]
    cycle = [array_of(5)]
    cycle.append(cycle)
    elsewhere = array_of(7, devices[1])
    sharded = array_of(20, NamedSharding(Mesh(devices, "rows"), PartitionSpec("rows")))


def compute():
    """The doubles cannot run this."""
    global state, donated, outputs
    donated = array_of(30) + 1
    state = jax.jit(lambda old: old * 2, donate_argnums=0)(donated).block_until_ready()
    outputs = jax.block_until_ready([jax.numpy.full((1024, 1024), float(n)) for n in range(9)])


def fill_with_many():
    global many, words
    many = jax.block_until_ready([jax.device_put(np.ones(4096, "uint8"), devices[0]) for _ in range(30_000)])
    words = [str(n) for n in range(3_000_000)]


def leak():
    while True:
        results.append(array_of(1))  # ALLOCATES
        time.sleep(0.1)


gc.disable()
results = []
statistic = "bytes_in_use"
print("ready", os.getpid(), flush=True)
for line in sys.stdin:
    exec(json.loads(line))
    print("done", json.dumps([(each.memory_stats() or {}).get(statistic) for each in devices]), flush=True)
