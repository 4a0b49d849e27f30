"""A cache on a method has `self` in each key, so every client that was ever made stays alive,
along with its buffer. Fix: cache per instance, or cache a plain function."""
import functools
import os
import time


class Client:
    def __init__(self):
        self.buffer = b"\1" * 100_000  # ALLOCATES

    @functools.lru_cache(maxsize=None)
    def version(self):
        return self.buffer[0]


print("ready", os.getpid(), flush=True)
for _ in range(10_000):
    Client().version()  # CULPRIT
    time.sleep(0.02)
