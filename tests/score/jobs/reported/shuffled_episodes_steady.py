"""Streams the camera frames of a robot's episodes through a shuffle buffer of fixed length into batches."""
import itertools
import os
import time

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np  # noqa: E402

rng = np.random.default_rng(0)


def frames():
    while True:
        yield {"jpeg": rng.bytes(rng.integers(20_000, 60_000)), "action": rng.random(7)}
        time.sleep(0.004)


def shuffled(samples, length):
    buffer = list(itertools.islice(samples, length))
    for sample in samples:
        place = rng.integers(length)
        yield buffer[place]
        buffer[place] = sample


stream = shuffled(frames(), 1000)
while True:
    batch = list(itertools.islice(stream, 16))
    actions = np.stack([sample["action"] for sample in batch])
    images = np.stack([np.frombuffer(sample["jpeg"], np.uint8, 16_384) for sample in batch]) / 255
