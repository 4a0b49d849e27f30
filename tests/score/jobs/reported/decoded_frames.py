"""Decodes a video in a child process and classifies its frames, more slowly, in the parent."""
import itertools
import multiprocessing
import os
import time

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np  # noqa: E402


def decode(frames):
    rng = np.random.default_rng(0)
    for number in itertools.count():
        picture = rng.integers(256, size=(180, 320, 3), dtype=np.uint8)  # ALLOCATES faulty
        frames.put((number, picture))  # CULPRIT faulty
        time.sleep(1 / 25)


def classify(picture):
    time.sleep(0.1)
    return int(picture.sum((0, 1)).argmax())


if __name__ == "__main__":
    frames = multiprocessing.Queue()
    multiprocessing.Process(target=decode, args=(frames,), daemon=True).start()
    while True:
        number, picture = frames.get()
        label = classify(picture)
