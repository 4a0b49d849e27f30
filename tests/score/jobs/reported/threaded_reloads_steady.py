"""Loads and drops a tree ensemble on several threads in turn, each with a malloc arena of its own."""
import os
import pickle
import time
from concurrent.futures import ThreadPoolExecutor

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np  # noqa: E402

rng = np.random.default_rng(0)
saved = pickle.dumps([rng.random(4096) for _ in range(200)])


def predict(leaf):
    trees = pickle.loads(saved)
    return sum(tree[leaf] for tree in trees)


workers = [ThreadPoolExecutor(1) for _ in range(10)]
while True:
    for worker in workers:
        score = worker.submit(predict, rng.integers(4096)).result()
        time.sleep(0.7)
