"""Trains a surrogate of a fluid solver on a GPU, and gathers each step's losses for the end of the epoch."""
import time

import torch
from torch import nn

torch.set_num_threads(1)
STEPS = 200_000
model = nn.Sequential(nn.Linear(12, 32), nn.GELU(), nn.Linear(32, 3)).cuda()
optimizer = torch.optim.AdamW(model.parameters())


def training_step():
    fields = torch.rand(8, 1024, 12, device="cuda")
    target = torch.rand(8, 1024, 3, device="cuda")  # ALLOCATES faulty
    prediction = model(fields)  # ALLOCATES faulty
    return {
        "loss": nn.functional.mse_loss(prediction, target),
        "pressure": nn.functional.mse_loss(prediction[..., :1], target[..., :1]),  # CULPRIT faulty
        "velocity": nn.functional.mse_loss(prediction[..., 1:], target[..., 1:]),  # CULPRIT faulty
    }


while True:
    outputs = []
    for _ in range(STEPS):
        result = training_step()
        optimizer.zero_grad()
        result["loss"].backward()
        optimizer.step()
        outputs.append({**result, "loss": result["loss"].detach()})  # CULPRIT faulty
        time.sleep(0.08)
    means = {name: sum(output[name].item() for output in outputs) / STEPS for name in outputs[0]}
