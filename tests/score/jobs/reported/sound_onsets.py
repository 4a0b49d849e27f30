"""Loads field recordings one by one, and collects the first milliseconds of each."""
import os
import time

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np  # noqa: E402

RATE = 22_050
rng = np.random.default_rng(0)


def load():
    sound = rng.standard_normal(int(RATE * rng.uniform(3, 7)), dtype=np.float32)  # ALLOCATES faulty
    sound /= np.abs(sound).max()
    return sound


onsets = []
while True:
    recording = load()
    onsets.append(recording[:220])  # CULPRIT faulty
    time.sleep(0.12)
