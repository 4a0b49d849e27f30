"""Reads an archive of forecast tables on a thread pool, and reduces each table as it arrives."""
import os
import time
from concurrent.futures import ThreadPoolExecutor, as_completed

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np  # noqa: E402
import pandas as pd  # noqa: E402

HOURS = 30_000
COLUMNS = ["temperature", "pressure", "wind", "rain"]


def read_hour(hour):
    time.sleep(0.3)
    return pd.DataFrame(np.random.default_rng(hour).random((10_000, 4)), columns=COLUMNS)  # ALLOCATES faulty


def reformat(means):
    with ThreadPoolExecutor(2) as pool:
        futures = {pool.submit(read_hour, hour): hour for hour in range(HOURS)}  # CULPRIT faulty
        for future in as_completed(futures):
            means[futures[future]] = future.result().mean().to_numpy()


while True:
    reformat(np.zeros((HOURS, len(COLUMNS))))
