"""Loads photographs and crops each to a small patch around its landmarks, for an appearance model."""
import os
import time

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np  # noqa: E402

rng = np.random.default_rng(0)


class Photograph:
    def __init__(self):
        self.pixels = rng.integers(256, size=(480, 640, 3), dtype=np.uint8)  # ALLOCATES faulty
        self.landmarks = rng.integers(40, 400, 2) + rng.integers(0, 24, (5, 2))

    def crop_to_landmarks(self):
        top, left = corner = self.landmarks.min(0)
        self.pixels = self.pixels[top:top + 24, left:left + 24]  # CULPRIT faulty
        self.landmarks = self.landmarks - corner


faces = []
while True:
    photograph = Photograph()
    photograph.crop_to_landmarks()
    faces.append(photograph)  # CULPRIT faulty
    time.sleep(0.3)
