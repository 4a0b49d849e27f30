"""Trains a small transformer on "cuda", for the seconds given on each line of input."""
import os
import sys
import time

import torch

device, width, batch_size = "cuda", 512, 32
layer = torch.nn.TransformerEncoderLayer(width, 8, 4 * width, batch_first=True)
model = torch.nn.TransformerEncoder(layer, 6).to(device)
batch = torch.randn(batch_size, width // 2, width, device=device)
optimizer = torch.optim.AdamW(model.parameters())


def seconds_per_step(seconds):
    start, steps = time.perf_counter(), 0
    while time.perf_counter() - start < seconds:
        optimizer.zero_grad()
        loss = (model(batch) - 1).square().mean()
        loss.backward()
        optimizer.step()
        loss.item()  # waits for the GPU
        steps += 1
    return (time.perf_counter() - start) / steps


seconds_per_step(1)
print("ready", os.getpid(), flush=True)
for line in sys.stdin:
    print("done", seconds_per_step(float(line)), flush=True)
