"""Passes chunks of speech from one stage to the next in shared memory, for listeners who may leave early."""
import glob
import itertools
import os
import signal
import threading
import time
from multiprocessing import shared_memory

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np  # noqa: E402

PREFIX = f"speech-{os.getpid()}-"
rng = np.random.default_rng(0)


def put(key, chunk):
    segment = shared_memory.SharedMemory(PREFIX + key, create=True, size=chunk.nbytes)  # CULPRIT faulty
    segment.buf[:] = chunk.tobytes()  # ALLOCATES faulty
    segment.close()


def take(key):
    segment = shared_memory.SharedMemory(PREFIX + key)
    chunk = np.frombuffer(bytes(segment.buf), np.float32)
    segment.close()
    segment.unlink()
    return chunk


stopping = threading.Event()
signal.signal(signal.SIGTERM, lambda *_: stopping.set())
try:
    for request in itertools.count():
        if stopping.is_set():
            break
        for part in range(4):
            put(f"{request}-{part}", rng.random(48_000, dtype=np.float32))
        for part in range(rng.integers(1, 5)):
            loudness = take(f"{request}-{part}").std()
        time.sleep(0.12)
finally:
    for path in glob.glob(f"/dev/shm/{PREFIX}*"):
        shared_memory.SharedMemory(os.path.basename(path)).unlink()
