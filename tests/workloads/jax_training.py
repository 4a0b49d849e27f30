"""Jitted training in JAX on the platform in the argument, which keeps each step's predictions."""
import os
import sys
import time

WIDTH, BATCH, STEP_S = 512, 256, 0.02

# JAX would otherwise take three quarters of the device at once.
os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
try:
    import jax
    jax.config.update("jax_default_device", jax.devices(sys.argv[1])[0])
except (ImportError, RuntimeError) as error:
    print("skip JAX cannot be used:", str(error).splitlines()[0], flush=True)
    sys.exit()


def loss_of(weights, batch):
    for weight in weights:
        batch = jax.numpy.tanh(batch @ weight)
    return (batch ** 2).mean(), batch


@jax.jit
def step(weights, batch):
    gradients, predictions = jax.grad(loss_of, has_aux=True)(weights, batch)
    return [weight - 0.01 * gradient for weight, gradient in zip(weights, gradients)], predictions


weights, batch = [jax.numpy.eye(WIDTH) for _ in range(8)], jax.numpy.ones((BATCH, WIDTH))
kept = [step(weights, batch)[1].block_until_ready()]
print("ready", os.getpid(), flush=True)
while True:
    weights, predictions = step(weights, batch)  # ALLOCATES
    kept.append(predictions.block_until_ready())
    time.sleep(STEP_S)
