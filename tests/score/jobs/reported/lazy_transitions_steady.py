"""Trains a Q-network from a ring of observations whose zeroed pages become resident as it first fills."""
import itertools
import os
import time

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np  # noqa: E402
import torch  # noqa: E402

torch.set_num_threads(1)
rng = np.random.default_rng(0)
CAPACITY = 4000
observations = np.zeros((CAPACITY, 4, 84, 84), np.uint8)
rewards = np.zeros(CAPACITY, np.float32)
network = torch.nn.Sequential(torch.nn.Conv2d(4, 4, 12, stride=12), torch.nn.Flatten(),
                              torch.nn.Linear(196, 1))
optimizer = torch.optim.SGD(network.parameters(), lr=1e-4)

for written in itertools.count(0, 50):
    slots = slice(written % CAPACITY, written % CAPACITY + 50)
    observations[slots] = rng.integers(256, size=(50, 4, 84, 84), dtype=np.uint8)
    rewards[slots] = rng.random(50)
    chosen = rng.integers(min(written + 50, CAPACITY), size=8)
    values = network(torch.from_numpy(observations[chosen]) / 255)[:, 0]
    optimizer.zero_grad()
    torch.nn.functional.mse_loss(values, torch.from_numpy(rewards[chosen])).backward()
    optimizer.step()
    time.sleep(0.06)
