"""Detects speech in long voice calls, and records each call for the trace that is sent at its end."""
import os
import time

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np  # noqa: E402

RATE = 48_000
rng = np.random.default_rng(0)


class Call:
    def __init__(self):
        self.audio = bytearray()
        self.spoken_frames = 0

    def on_frame(self, frame):
        self.audio.extend(frame)  # CULPRIT faulty
        self.spoken_frames += int(np.abs(np.frombuffer(frame, np.int16)).mean() > 1000)


calls = [Call() for _ in range(10)]
while True:
    for call in calls:
        call.on_frame(rng.integers(-2000, 2000, (RATE // 10, 2), dtype=np.int16).tobytes())
    time.sleep(0.1)
