"""Opens one cell recording after another and extracts spike features from its sweeps."""
import functools
import itertools
import os
import time

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np  # noqa: E402


class LabNotebook:
    def __init__(self, cell):
        self.values = np.random.default_rng(cell).random((400, 40, 9))  # ALLOCATES faulty

    def gain(self, sweep):
        return 1 + float(self.values[sweep, 0, 0])


class Recording:
    def __init__(self, cell):
        self.cell = cell
        self.notebook = LabNotebook(cell)

    @functools.lru_cache(maxsize=None)  # CULPRIT faulty
    def find_series(self, sweep):  # CULPRIT faulty
        return f"/acquisition/cell_{self.cell}/sweep_{sweep:03}"

    def voltage(self, sweep):
        seed = list(self.find_series(sweep).encode())
        return np.random.default_rng(seed).normal(size=5000) * self.notebook.gain(sweep)


def spike_counts(cell):
    recording = Recording(cell)
    return [int((recording.voltage(sweep) > 4).sum()) for sweep in range(6)]


with open(os.devnull, "w") as features:
    for cell_number in itertools.count():
        print(cell_number, spike_counts(cell_number), file=features)
        time.sleep(0.3)
