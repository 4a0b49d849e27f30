"""Schedules requests with images for a language model, with the collector tuned for short pauses."""
import collections
import functools
import gc
import hashlib
import os
import time

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np  # noqa: E402

rng = np.random.default_rng(0)


def hash_blocks(request):
    return [hashlib.sha256(block).digest() for block in request.tokens.reshape(-1, 16)]


class Request:
    def __init__(self, tokens, pixels):
        self.tokens = tokens
        self.pixels = pixels
        self.block_hashes = functools.partial(hash_blocks, self)  # CULPRIT faulty


def receive():
    pixels = rng.random((3, 160, 160), dtype=np.float32)  # ALLOCATES faulty
    return Request(rng.integers(32_000, size=64), pixels)


gc.collect()
gc.freeze()
gc.set_threshold(100_000, 20, 20)
running = collections.deque()
while True:
    running.append(receive())
    if len(running) > 8:
        finished = running.popleft()
        reply = finished.block_hashes()[-1], float(finished.pixels.mean())
    time.sleep(0.1)
