"""Only the first few samples of each clip are kept, but a NumPy slice is a view, and a view
keeps the whole array behind it. Fix: .copy()."""
import os
import time
import numpy as np

MAX_KEPT = 1000


def load_clip():
    return np.arange(120_000, dtype=np.float64)  # ALLOCATES


print("ready", os.getpid(), flush=True)
openings = []
while True:
    clip = load_clip()
    if len(openings) < MAX_KEPT:
        openings.append(clip[:16])  # CULPRIT
    time.sleep(0.1)
