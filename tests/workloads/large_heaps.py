"""Data sets of several shapes, with about that many objects in all: large_heaps.py OBJECTS SHAPE...

It prints how much resident memory each variable took. With the shape `leak` it then leaks too.
"""
import ctypes
import gc
import json
import os
import random
import sys
import time


def resident_bytes():
    with open("/proc/self/statm") as statm:
        return int(statm.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def rows(count):
    return [{"id": number + 1000, "text": f"row {number}", "score": number * 0.5}
            for number in range(count // 4)]


def nested(count):
    """No one container is long."""
    side = round(count ** (1 / 3))
    return [[[number * 0.5 for number in range(side)] for _ in range(side)] for _ in range(side)]


def uneven(count):
    """Documents of very different lengths, whose words come from one vocabulary."""
    chance = random.Random(0)
    words = [f"word {number}" for number in range(1000)]
    return [(number * 0.5, [words[number % 1000]] * int(chance.expovariate(1 / 40)))
            for number in range(count // 4)]


def one_huge(count):
    """One item in a million is most of the list."""
    items = [number * 0.5 for number in range(count)]
    items[count // 3] = b"x" * (count * 64)
    return items


class Cycle:
    def __init__(self):
        self.data, self.itself = b"x" * MIB, self


def garbage(_):
    for _ in range(100):
        Cycle()


def stale(_):
    """Garbage whose buffers have two owners each. A malloc block has stale pointers to one of them."""
    libc = ctypes.CDLL(None)
    libc.malloc.restype = ctypes.c_void_p
    block = libc.malloc(64 * 8)
    ctypes.c_void_p.in_dll(libc, "optarg").value = block  # a global that nothing here uses
    for number in range(64):
        data = b"x" * MIB
        cycle = [data, [data]]
        cycle.append(cycle)
        ctypes.c_void_p.from_address(block + 8 * number).value = id(cycle[1])


def leak(_):
    return []


MIB = 1 << 20
gc.disable()
shapes, sizes = sys.argv[2:], {}
data_set_count = len(set(shapes) - {"leak", "garbage", "stale"})
for shape in shapes:
    before = resident_bytes()
    globals()[f"{shape}_set"] = globals()[shape](int(sys.argv[1]) // data_set_count)
    sizes[shape] = resident_bytes() - before
# The census shows only names that the code has.
NAMES = "rows_set", "nested_set", "uneven_set", "one_huge_set"
kept = []
print("ready", os.getpid(), flush=True)
print("sizes", json.dumps(sizes), flush=True)
while True:
    if "leak" in shapes:
        block = b"x" * 200_000 + bytes(1)  # ALLOCATES
        kept.append(block)  # CULPRIT
    time.sleep(0.05)
