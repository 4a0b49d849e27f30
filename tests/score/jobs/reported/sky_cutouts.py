"""Reduces telescope observations one by one, each on a pixel grid around its own pointing."""
import functools
import os
import time

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np  # noqa: E402

rng = np.random.default_rng(0)


class Grid:
    def __init__(self, centre, pixels=180):
        self.centre = centre
        self.pixels = pixels

    @functools.lru_cache(maxsize=None)  # CULPRIT faulty
    def separations(self):
        axis = np.linspace(-2, 2, self.pixels)
        return np.hypot(axis[:, None] - self.centre[0], axis - self.centre[1])  # ALLOCATES faulty


def excess(grid):
    counts = rng.poisson(3, (grid.pixels, grid.pixels))
    source = grid.separations() < 0.5  # CULPRIT faulty
    return counts[source].mean() - counts[grid.separations() > 1].mean()


stacked = 0.0
while True:
    stacked += excess(Grid(rng.uniform(-1, 1, 2)))
    time.sleep(0.12)
