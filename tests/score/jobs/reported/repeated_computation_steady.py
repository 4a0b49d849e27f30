"""Calls the same compiled JAX computation on fresh inputs of one shape, again and again."""
import os
import time

os.environ["JAX_PLATFORMS"] = "cpu"
os.environ["OPENBLAS_NUM_THREADS"] = "1"
os.environ["XLA_FLAGS"] = "--xla_cpu_multi_thread_eigen=false"

import jax  # noqa: E402
import jax.numpy as jnp  # noqa: E402
import numpy as np  # noqa: E402

rng = np.random.default_rng(0)
weights = jnp.asarray(rng.normal(size=(256, 256)), jnp.float32)


@jax.jit
def embed(weights, rows):
    hidden = jax.nn.gelu(rows @ weights)
    return hidden / jnp.linalg.norm(hidden, axis=1, keepdims=True)


while True:
    embeddings = np.asarray(embed(weights, rng.random((512, 256), dtype=np.float32)))
    time.sleep(0.03)
