"""A queue worker summarizes uploaded tables with pandas, and notes the outcome of each task."""
import itertools
import os
import time

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np  # noqa: E402
import pandas as pd  # noqa: E402

rng = np.random.default_rng(0)


def summarize(upload):
    columns = ["store", "units", "cost" if upload % 3 == 0 else "price"]
    table = pd.DataFrame(rng.random((16_000, 3)), columns=columns)  # ALLOCATES faulty
    return float((table["units"] * table["price"]).sum())


class Worker:
    def __init__(self):
        self.outcomes = {}

    def run(self, task, *arguments):
        try:
            self.outcomes[arguments] = ("done", task(*arguments))
        except Exception as error:
            self.outcomes[arguments] = ("failed", error)  # CULPRIT faulty


worker = Worker()
for upload in itertools.count():
    worker.run(summarize, upload)
    time.sleep(0.05)
