"""Runs a layer of leaky neurons over each trial's input with JAX."""
import os
import time

os.environ.update(OPENBLAS_NUM_THREADS="1", JAX_PLATFORMS="cpu")
os.environ["XLA_FLAGS"] = "--xla_cpu_multi_thread_eigen=false"

import jax  # noqa: E402
import numpy as np  # noqa: E402

rng = np.random.default_rng(0)


def evolve(voltage, currents, decay):
    def advance(state, current):
        state = decay * state + current
        return state, state.max()

    return jax.lax.scan(advance, voltage, currents)  # CULPRIT faulty


voltage = np.zeros(64, np.float32)
while True:
    voltage, peaks = evolve(voltage, rng.random((50, 64), dtype=np.float32), 0.9)
    highest = np.asarray(peaks).max()
    time.sleep(1.1)
