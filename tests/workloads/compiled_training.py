"""Trains a model that torch.compile has compiled with the backend in the argument, and keeps each output."""
import os
import sys
import time

import torch
from torch import nn

WIDTH, BATCH, STEP_S = 512, 256, 0.02

model = nn.Sequential(*(layer for _ in range(8) for layer in (nn.Linear(WIDTH, WIDTH), nn.GELU()))).cuda()
compiled = torch.compile(model, backend=sys.argv[1])
optimizer = torch.optim.AdamW(model.parameters())
batch = torch.randn(BATCH, WIDTH, device="cuda")
outputs = []


def step():
    output = compiled(batch)  # ALLOCATES
    optimizer.zero_grad()
    output.square().mean().backward()
    optimizer.step()
    outputs.append(output.detach())


step()
print("ready", os.getpid(), flush=True)
while True:
    step()
    time.sleep(STEP_S)
