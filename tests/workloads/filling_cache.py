"""Fills a container that has a bound: filling_cache.py deque|lru_cache."""
import collections
import functools
import os
import sys
import time

window = collections.deque(maxlen=5000)


@functools.lru_cache(maxsize=5000)
def load(number):
    return b"1" * (50_000 + number % 2)


print("ready", os.getpid(), flush=True)
for step in range(10_000):
    if sys.argv[1] == "deque":
        window.append(load.__wrapped__(step))
    else:
        load(step)
    time.sleep(0.04)
