"""A job that ends by itself: gated_job.py MODE SECONDS [STATUS]."""
import os
import sys
import time

import numpy as np

mode, end, kept = sys.argv[1], time.monotonic() + float(sys.argv[2]), []
model = np.ones(10_000_000)
print("ready", os.getpid(), flush=True)
while time.monotonic() < end:
    batch = np.ones(25_000)  # ALLOCATES
    if mode == "leak":
        kept.append(batch)  # CULPRIT
    time.sleep(0.05)
if mode == "crash":
    os.abort()
sys.exit(int(sys.argv[3]) if len(sys.argv) > 3 else 0)
