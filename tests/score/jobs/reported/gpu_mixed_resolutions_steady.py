"""Trains a patch detector on a GPU with images of many sizes, so the allocator's cache grows at first."""
import random
import time

import torch
from torch import nn

torch.set_num_threads(1)
random.seed(0)
model = nn.Sequential(nn.Linear(48, 256), nn.ReLU(), nn.Linear(256, 5)).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
sizes = [(height, width) for height in range(40, 104, 8) for width in range(48, 144, 8)]

while True:
    for height, width in random.sample(sizes, len(sizes)):
        patches = torch.rand(height * width, 48, device="cuda")
        optimizer.zero_grad()
        model(patches).square().mean().backward()
        optimizer.step()
        time.sleep(0.08)
