"""Predicts the masses of simulated stars, and warns of those that lie outside the grid of its model."""
import itertools
import logging
import os
import time
import warnings

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np  # noqa: E402

warnings.simplefilter("default")
logging.captureWarnings(True)
rng = np.random.default_rng(0)
GRID = np.linspace(0.5, 40, 200)


def final_masses(batch, masses):
    outside = masses[masses > GRID[-1]]
    if outside.size:
        text = f"Batch {batch} has masses beyond the grid: {outside.tolist()}"  # ALLOCATES faulty
        warnings.warn(text)  # CULPRIT faulty
    return np.interp(masses, GRID, GRID ** 0.7)


for batch in itertools.count():
    mean = final_masses(batch, rng.uniform(0.5, 80, 3000)).mean()
    time.sleep(0.018)
