"""Fits a value network on a GPU to batches of whole episodes, whose size differs from update to update."""
import random
import time

import torch
from torch import nn

torch.set_num_threads(1)
random.seed(0)
critic = nn.Sequential(nn.Linear(51, 128), nn.Tanh(), nn.Linear(128, 128), nn.Tanh(), nn.Linear(128, 1))
critic.cuda()
optimizer = torch.optim.Adam(critic.parameters())


def update(steps):
    states, returns = torch.rand(steps, 51, device="cuda"), torch.rand(steps, 1, device="cuda")
    optimizer.zero_grad()
    loss = nn.functional.mse_loss(critic(states), returns)
    loss.backward()
    optimizer.step()
    return loss.item()


while True:
    collected = 0
    while collected < 20_000:
        collected += random.randrange(200, 10_000)
    last_loss = update(collected)
    time.sleep(0.1)
