"""Keeps CuPy's arrays in several ways, on the test doubles.

Each line of input is a JSON string of statements. After each it prints the used and the total bytes of the
default pool on each of two GPUs.
"""
import gc
import itertools
import json
import os
import select
import sys
import time

from cupy_on_doubles import cupy

MIB = 1 << 20


def array_of(mib):
    return cupy.empty((mib * 256, 1024), "float32")


def fill():
    global weights, batches, heads, pieces, elsewhere, pointer
    weights = array_of(64)
    batches = [array_of(8) for _ in range(6)]
    heads = [array_of(10)[1:2, :4] for _ in range(4)]
    pointer = cupy.cuda.alloc(7 * MIB)
    cycle = [array_of(5)]
    cycle.append(cycle)
    array_of(32)
    pieces = [array_of(1) for _ in range(12)]  # these divide the block that has just been freed
    array_of(96)
    with cupy.cuda.Device(1):
        elsewhere = array_of(24)
        array_of(16)


def share_a_batch():
    global first, pieces
    first, pieces = batches[0][1:], None


def use_other_allocators():
    global pool, inner, managed, nested, direct
    pool = cupy.cuda.MemoryPool(cupy.cuda.malloc_managed)
    inner = cupy.cuda.MemoryPool(pool.malloc)
    with cupy.cuda.using_allocator(pool.malloc):
        managed = array_of(20)
        array_of(9)
    with cupy.cuda.using_allocator(inner.malloc):
        nested = array_of(3)
    cupy.cuda.set_allocator(None)
    direct = array_of(11)[5:]


def share_with_pytorch():
    import torch

    global array, tensor, of_array, of_tensor
    array, tensor = array_of(32), torch.empty(40 * MIB, dtype=torch.uint8, device="cuda")
    of_array, of_tensor = torch.from_dlpack(array[1024:]), cupy.from_dlpack(tensor[1024:])


def leak():
    while True:
        results.append(array_of(1))  # ALLOCATES
        time.sleep(0.1)


def outgrow():
    """Keeps nothing, but no array fits in the block of an earlier one. Ends at a line of input."""
    for extra in itertools.count():
        cupy.empty(4 * MIB + 1024 * extra, "uint8")
        if select.select([sys.stdin], [], [], 0.1)[0]:
            return


def totals(ordinal):
    with cupy.cuda.Device(ordinal):
        return cupy.get_default_memory_pool().used_bytes(), cupy.get_default_memory_pool().total_bytes()


gc.disable()
results = []
print("ready", os.getpid(), flush=True)
for line in sys.stdin:
    exec(json.loads(line))
    print("done", json.dumps([totals(0), totals(1)]), flush=True)
