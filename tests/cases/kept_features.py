"""Fast inference that keeps each step's features, in pages that temporaries touched first."""
import os
import time

import torch
from torch import nn

torch.set_num_threads(1)
body = nn.Sequential(nn.Linear(784, 128), nn.ReLU(), nn.Linear(128, 128), nn.ReLU())
batch, seen = torch.randn(64, 784), []

print("ready", os.getpid(), flush=True)
with torch.no_grad():
    for _ in range(30_000):
        for _ in range(20):
            features = body(batch)
        seen.append(features.clone())  # CULPRIT
time.sleep(1e6)
