"""Trains on a GPU with automatic collection off, and writes a flat half-precision checkpoint every
few steps."""
import gc
import io
import itertools
import time

import torch
from torch import nn

torch.set_num_threads(1)


def flatten(nested):
    flat = {}

    def visit(prefix, value):  # CULPRIT faulty
        if isinstance(value, dict):
            for key, child in value.items():
                visit(f"{prefix}/{key}", child)  # CULPRIT faulty
        else:
            flat[prefix] = value

    visit("", nested)  # CULPRIT faulty
    return flat


def save(model, step):
    weights = {name: value.half() for name, value in model.state_dict().items()}  # ALLOCATES faulty
    flat = flatten({"model": weights, "progress": {"step": step}})
    torch.save(flat, io.BytesIO())


model = nn.Sequential(nn.Linear(512, 1024), nn.ReLU(), nn.Linear(1024, 512)).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
gc.disable()  # CULPRIT faulty
for step in itertools.count():
    batch = torch.randn(64, 512, device="cuda")
    loss = nn.functional.mse_loss(model(batch), batch)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    if step % 8 == 0:
        save(model, step)
    time.sleep(0.06)
