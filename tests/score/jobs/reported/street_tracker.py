"""Follows the people in a street camera's stream, and tells them apart by their appearance."""
import itertools
import os
import time

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np  # noqa: E402

rng = np.random.default_rng(0)


class Track:
    def __init__(self, frame):
        self.leaves_at = frame + rng.integers(5, 20)
        self.looks = []

    def observe(self):
        self.looks.append(rng.random(512, dtype=np.float32))  # ALLOCATES faulty


class Tracker:
    def __init__(self):
        self.active = []
        self.retired = []

    def update(self, frame):
        self.active += [Track(frame) for _ in range(rng.poisson(3))]
        for track in self.active:
            track.observe()
        gone = [track for track in self.active if track.leaves_at <= frame]
        self.active = [track for track in self.active if track.leaves_at > frame]
        self.retired.extend(gone)  # CULPRIT faulty
        return len(self.active)


tracker = Tracker()
for frame in itertools.count():
    people = tracker.update(frame)
    time.sleep(0.04)
