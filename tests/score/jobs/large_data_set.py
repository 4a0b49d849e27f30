"""Trains on a data set of ten million objects, which it holds as a list of dicts."""
import random
import sys
import time

import numpy as np

MODE = sys.argv[1]
rows = [{"id": number + 1000, "text": f"row {number}", "score": number * 0.5} for number in range(2_500_000)]
features, summaries = [], []

while True:
    batch = random.sample(rows, 64)
    embedded = np.outer([row["score"] for row in batch], np.ones(400))  # ALLOCATES kept_views
    if MODE == "kept_arrays":
        features.append(embedded * 2)  # CULPRIT kept_arrays
    elif MODE == "kept_views":
        features.append(embedded[0, :4])  # CULPRIT kept_views
    elif MODE == "kept_objects":
        summaries.extend((row["id"], row["text"] * 3) for row in batch * 8)  # CULPRIT kept_objects
    time.sleep(0.05)
