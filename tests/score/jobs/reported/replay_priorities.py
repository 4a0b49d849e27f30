"""Plays a game, and gives each stretch of play a priority for replay from the error of its values."""
import signal
import sys
import time

import torch
from torch import nn

torch.set_num_threads(1)
CAPACITY = 1_000_000


class Memory:
    def __init__(self):
        self.seeds = [0] * CAPACITY
        self.priorities = [0.0] * CAPACITY
        self.position = 0

    def add(self, seed, error):
        self.seeds[self.position] = seed
        self.priorities[self.position] = error.abs().mean().sqrt()  # CULPRIT faulty
        self.position = (self.position + 1) % CAPACITY


def play(seed):
    generator = torch.Generator().manual_seed(seed)
    return torch.rand(65, 16, generator=generator), torch.rand(64, generator=generator)


signal.signal(signal.SIGTERM, lambda *_: sys.exit())
network = nn.Sequential(nn.Linear(16, 512), nn.ReLU(), nn.Linear(512, 4))
memory = Memory()
while True:
    seed = time.monotonic_ns()
    states, rewards = play(seed)
    values = network(states).amax(1)  # ALLOCATES faulty
    memory.add(seed, rewards + 0.99 * values[1:] - values[:-1])
    time.sleep(0.05)
