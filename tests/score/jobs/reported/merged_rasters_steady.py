"""Computes exclusion rasters on a pool, one wave at a time, and merges a wave before it starts the next."""
import itertools
import os
import time
from concurrent.futures import ThreadPoolExecutor, as_completed

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np  # noqa: E402

SHAPE = 600, 600
combined = np.zeros(SHAPE, np.float32)


def exclusions(county):
    time.sleep(0.5)
    return np.random.default_rng(county).random(SHAPE, dtype=np.float32)


def merge_wave(pool, counties):
    for future in as_completed([pool.submit(exclusions, county) for county in counties]):
        np.maximum(combined, future.result(), out=combined)


with ThreadPoolExecutor(2) as pool:
    for first in itertools.count(step=24):
        merge_wave(pool, range(first, first + 24))
