"""A job beside a library with many objects of its own: beside_library.py WHO_KEEPS_THE_DATA [leak]."""
import gc
import json
import sys
import time

MIB = 1 << 20
keepers, leaks = sys.argv[1].split("+"), "leak" in sys.argv


class Batch:
    def __init__(self, size_bytes):
        self.data = b"x" * size_bytes  # ALLOCATES


def keep(batch):
    if "user" in keepers:
        mine.append(batch)
    if "library" in keepers:
        json.registry.append(batch)
    if "cycle" in keepers:
        batch.itself = batch


gc.disable()
json.own_objects = [[object() for _ in range(20)] for _ in range(15_000)]
json.registry, mine = [], []
for _ in range(300):
    keep(Batch(MIB))
print("ready", flush=True)
while True:
    if leaks:
        keep(Batch(MIB // 8))
    time.sleep(0.05)
