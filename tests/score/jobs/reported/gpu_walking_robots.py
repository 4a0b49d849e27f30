"""Plays a trained walking policy on a GPU, for many simulated robots at once."""
import time

import torch
from torch import nn

torch.set_num_threads(1)
ROBOTS, JOINTS = 128, 12


class Robots:
    def __init__(self):
        self.angles = torch.zeros(ROBOTS, JOINTS, device="cuda")

    def observe(self):
        terrain = torch.rand(ROBOTS, 20, device="cuda")
        return torch.cat([self.angles, terrain], dim=1)

    def step(self, actions):
        self.angles += 0.02 * actions  # CULPRIT faulty


policy = nn.Sequential(nn.Linear(JOINTS + 20, 256), nn.Tanh(), nn.Linear(256, JOINTS)).cuda().eval()
robots = Robots()
while True:
    observations = robots.observe()
    actions = policy(observations)  # ALLOCATES faulty
    robots.step(actions)
    time.sleep(0.05)
