"""Band-passes recordings of brain activity with SciPy, forward and backward, and measures their power."""
import os
import time

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np  # noqa: E402
from scipy import signal  # noqa: E402

RATE = 500
rng = np.random.default_rng(0)


def band_power(recording, low, high):
    sections = signal.butter(4, [low, high], "bandpass", fs=RATE, output="sos")
    return np.square(signal.sosfiltfilt(sections, recording)).mean(1)


while True:
    recording = rng.standard_normal((8, RATE * rng.integers(10, 50)))
    powers = [band_power(recording, low, high) for low, high in [(4, 8), (8, 13)]]
    time.sleep(0.2)
