"""Computes a kernel statistic with a jitted JAX function over pairs of sample sets of many sizes."""
import itertools
import os
import time

os.environ["JAX_PLATFORMS"] = "cpu"
os.environ["OPENBLAS_NUM_THREADS"] = "1"
os.environ["XLA_FLAGS"] = "--xla_cpu_multi_thread_eigen=false"

import jax  # noqa: E402
import jax.numpy as jnp  # noqa: E402
import numpy as np  # noqa: E402

rng = np.random.default_rng(0)


@jax.jit  # CULPRIT faulty
def similarity(first, second):
    return jnp.tanh(first @ second.T).mean()


while True:
    for rows, columns in itertools.product(range(200, 20, -1), repeat=2):  # CULPRIT faulty
        left = rng.random((rows, 32), dtype=np.float32)  # CULPRIT faulty
        right = rng.random((columns, 32), dtype=np.float32)  # CULPRIT faulty
        value = float(similarity(left, right))  # ALLOCATES faulty  # CULPRIT faulty
        time.sleep(0.3)
