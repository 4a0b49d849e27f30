"""Embeds protein sequences with a recurrent cell that JAX scans over their residues."""
import functools
import os
import time

os.environ["JAX_PLATFORMS"] = "cpu"

import jax  # noqa: E402
import jax.numpy as jnp  # noqa: E402
import numpy as np  # noqa: E402

rng = np.random.default_rng(0)
parameters = {"input": jnp.asarray(rng.normal(size=(20, 32))), "state": jnp.eye(32) * 0.5}


def cell(weights, state, residue):
    state = jnp.tanh(residue @ weights["input"] + state @ weights["state"])
    return state, state


def embed(weights, residues):
    step = functools.partial(cell, weights)  # CULPRIT faulty
    _, states = jax.lax.scan(step, jnp.zeros(32), residues)  # CULPRIT faulty
    return np.asarray(states).mean(0)


while True:
    embedding = embed(parameters, np.eye(20, dtype=np.float32)[rng.integers(20, size=60)])
    time.sleep(0.8)
