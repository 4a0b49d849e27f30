"""Copies and rescales sparse feature matrices over and over."""
import os
import time

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np  # noqa: E402
from scipy import sparse  # noqa: E402

rng = np.random.default_rng(0)
matrices = [sparse.random_array((5000, 1000), density=0.01, format=layout, rng=rng)
            for layout in ("csr", "csc") * 10]

while True:
    for matrix in matrices:
        scaled = matrix.copy()
        scaled.data /= scaled.data.max()
        totals = scaled.sum(axis=0)
        time.sleep(0.03)
