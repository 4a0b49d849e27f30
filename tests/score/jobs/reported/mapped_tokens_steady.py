"""Draws training batches at random places of a file of tokens, which it maps into memory."""
import os
import tempfile
import time

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np  # noqa: E402

CONTEXT = 1024
rng = np.random.default_rng(0)

with tempfile.TemporaryFile() as file:
    for _ in range(48):
        file.write(rng.integers(50_000, size=1 << 19, dtype=np.uint16).tobytes())
        time.sleep(0.02)
    file.flush()
    tokens = np.memmap(file, np.uint16, mode="r")
    while True:
        starts = rng.integers(len(tokens) - CONTEXT, size=12)
        batch = np.stack([tokens[start:start + CONTEXT].astype(np.int64) for start in starts])
        counts = np.bincount(batch.ravel(), minlength=50_000)
        time.sleep(0.05)
