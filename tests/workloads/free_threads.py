"""For a free-threaded CPython: data of running and exited threads, and each way in which its allocator
keeps freed memory. Prints the sizes in MiB."""
import gc
import json
import os
import sys
import threading
import time

import numpy

MIB = 1 << 20
THREADS = 3


def block(mib):
    return b"x" * (mib * MIB)


def records(mib):
    """Objects that each fill a block of 1 KiB."""
    return [b"r" * (1024 - sys.getsizeof(b"")) for _ in range(mib * 1024)]


def in_thread(function):
    thread = threading.Thread(target=function)
    thread.start()
    thread.join()


def work():
    shard = records(8)
    all_started.wait()
    while shard:
        batch = [{"id": str(number)} for number in range(500)]
        time.sleep(0.001)
        batch.clear()


def wait():
    handed_over.extend(bytearray(block(1)) for _ in range(12))
    all_started.wait()
    time.sleep(1e6)


def leave_data():
    global inherited
    inherited = records(20)


def make_class():
    class Dropped:
        table = block(1)

    return Dropped()


gc.disable()
all_started, handed_over = threading.Barrier(THREADS + 2), []
for target in [work] * THREADS + [wait]:
    threading.Thread(target=target, daemon=True).start()
all_started.wait()
in_thread(leave_data)
arrays = [numpy.ones((512, 1024), numpy.float32) for _ in range(9)]
view = numpy.ones(10 * MIB, numpy.uint8)[:4]
boxes = numpy.array([block(1) for _ in range(7)], object)
for _ in range(11):
    make_class()
sparse = records(32)
huge = block(80)

# This frees small blocks, a whole segment, and blocks of an idle thread. With MIMALLOC_PURGE_DELAY=-1
# they all stay resident.
del sparse[::2], huge
for buffer in handed_over:
    buffer.clear()

sizes = {"work.<locals>.shard": 8 * THREADS, "__main__.inherited": 20, "__main__.arrays": 18,
         "__main__.view": 10, "__main__.boxes": 7, "__main__.sparse": 16}
print("ready", os.getpid(), flush=True)
print("sizes", json.dumps({"variables": sizes, "garbage": 11, "free": 16 + 80 + 12}), flush=True)
sys.stdin.readline()
