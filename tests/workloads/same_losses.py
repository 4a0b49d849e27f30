"""Trains one seeded model over and over, and exits if its loss ever differs."""
import select
import sys

import torch
from torch import nn


def train():
    torch.manual_seed(1)
    model = nn.Sequential(nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 1))
    optimizer = torch.optim.AdamW(model.parameters())
    for batch in torch.randn(5, 32, 64):
        optimizer.zero_grad()
        loss = (model(batch) - 1).square().mean()
        loss.backward()
        optimizer.step()
    return loss.item().hex()


torch.set_num_threads(1)
expected = train()
print("ready", flush=True)
while train() == expected:
    if select.select([sys.stdin], [], [], 0)[0] and sys.stdin.readline():
        print("done", train(), flush=True)
sys.exit("the loss changed")
