"""Fills a table of session statistics key by key, carrying on past sessions that fail their checks."""
import itertools
import os
import time

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np  # noqa: E402
import pandas as pd  # noqa: E402


class SessionStatistics:
    def __init__(self, sink):
        self.sink = sink

    def fetch(self, key):
        samples = np.random.default_rng(key).normal(size=(30_000, 4))  # ALLOCATES faulty
        return pd.DataFrame(samples, columns=["pupil", "speed", "left", "right"], copy=False)

    def make(self, key):
        traces = self.fetch(key)
        if key % 3 == 0:
            raise ValueError(f"session {key} has no synchronization pulses")
        print(key, traces.std().round(3).to_dict(), file=self.sink)

    def populate(self, keys):
        failures = []
        for key in keys:
            try:
                self.make(key)
            except ValueError as error:
                failures.append((key, error))  # CULPRIT faulty
            time.sleep(0.08)
        return failures


with open(os.devnull, "w") as table:
    print(SessionStatistics(table).populate(itertools.count()))
