"""Turns Arrow tables of orders into pandas frames, one after another, and totals each by its region."""
import os
import time

os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1")

import numpy as np  # noqa: E402
import pyarrow as pa  # noqa: E402

pa.set_cpu_count(1)
rng = np.random.default_rng(0)
REGIONS = pa.array([f"region {number}" for number in range(40)])


def orders(rows):
    return pa.table({"region": REGIONS.take(rng.integers(40, size=rows)),
                     "amount": rng.random(rows),
                     "units": rng.integers(100, size=rows)})


while True:
    frame = orders(rng.integers(50_000, 200_000)).to_pandas(use_threads=False)
    totals = frame.groupby("region").sum()
    time.sleep(0.2)
