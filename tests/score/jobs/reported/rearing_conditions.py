"""Tests an agent in one condition after another, each in a simulator that runs as a program of its own."""
import itertools
import os
import subprocess
import sys
import time

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np  # noqa: E402

SIMULATOR = """
import os, sys
scene = os.urandom(3 * 2**20)
for action in sys.stdin.buffer:
    start = int(action) * 1024
    sys.stdout.buffer.write(scene[start:start + 1024])
    sys.stdout.buffer.flush()
"""


class Chamber:
    def __init__(self, condition):
        command = [sys.executable, "-S", "-c", SIMULATOR, str(condition)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
        self.simulator = subprocess.Popen(command, **pipes)  # ALLOCATES faulty  # CULPRIT faulty

    def step(self, action):
        self.simulator.stdin.write(b"%d\n" % action)
        return np.frombuffer(self.simulator.stdout.read(1024), np.uint8) / 255


def run_condition(policy, condition):
    chamber = Chamber(condition)  # CULPRIT faulty
    action, reward = 0, 0.0
    for _ in range(30):
        view = chamber.step(action)
        action = int((view @ policy).argmax())
        reward += view.mean()
        time.sleep(0.05)
    return reward  # CULPRIT faulty


weights = np.random.default_rng(0).normal(size=(1024, 8))
best = 0.0
for condition_number in itertools.count():
    best = max(best, run_condition(weights, condition_number))
