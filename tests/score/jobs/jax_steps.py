"""A small network in JAX, on batches of varying length: jax_steps.py MODE."""
import sys
import time

import jax
import jax.numpy as jnp
import numpy as np

MODE = sys.argv[1]


def loss_of(layers, batch):
    for weights in layers:
        batch = jnp.tanh(batch @ weights)  # ALLOCATES every_shape
    return (batch ** 2).mean()


@jax.jit
def update(layers, batch):
    gradients = jax.grad(loss_of)(layers, batch)  # ALLOCATES every_shape
    return [weights - 0.01 * gradient for weights, gradient in zip(layers, gradients)]


layers = [jax.random.normal(key, (192, 192)) / 14 for key in jax.random.split(jax.random.key(0), 2)]
random, history, batches = np.random.default_rng(0), [], {}
for step in range(2500):
    rows = {"every_shape": 100 + step, "buckets": 64 * int(random.integers(1, 9))}.get(MODE, 512)
    batch = random.random((rows, 192), "float32")  # ALLOCATES kept_batches
    layers = jax.block_until_ready(update(layers, batch))  # CULPRIT every_shape
    if MODE == "kept_weights":
        history.append(layers)  # CULPRIT kept_weights
    elif MODE == "kept_batches":
        batches[step] = batch  # CULPRIT kept_batches
    time.sleep(0.3 if MODE == "every_shape" else 0.08)
