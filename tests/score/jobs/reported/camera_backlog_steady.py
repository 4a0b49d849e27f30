"""Feeds camera frames to a slower analytic through a buffer that holds at most a hundred of them."""
import os
import queue
import threading
import time

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np  # noqa: E402

unprocessed = queue.Queue(100)


def capture():
    rng = np.random.default_rng(0)
    while True:
        frame = rng.integers(256, size=(270, 480, 3), dtype=np.uint8)
        if not unprocessed.full():
            unprocessed.put(frame)
        time.sleep(0.065)


threading.Thread(target=capture, daemon=True).start()
while True:
    brightness = unprocessed.get().mean()
    time.sleep(0.17)
