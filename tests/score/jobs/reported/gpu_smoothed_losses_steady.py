"""Trains a flow network on a GPU, with moving averages of its two losses kept as Python numbers."""
import collections
import time

import torch
from torch import nn

torch.set_num_threads(1)
model = nn.Sequential(nn.Linear(64, 256), nn.LeakyReLU(), nn.Linear(256, 2)).cuda()
optimizer = torch.optim.Adam(model.parameters())
averages = {"terminal": 0.0, "inner": 0.0}
trajectories = collections.deque(maxlen=150)

while True:
    trajectories.append(torch.rand(512, 64, device="cuda"))
    flows = model(torch.cat([trajectories[0], trajectories[-1]]))
    losses = {"terminal": (flows[:, 0] - 1).square().mean(), "inner": flows[:, 1].square().mean()}
    optimizer.zero_grad()
    sum(losses.values()).backward()
    optimizer.step()
    for name, loss in losses.items():
        averages[name] = 0.9 * averages[name] + 0.1 * loss.item()
    time.sleep(0.06)
