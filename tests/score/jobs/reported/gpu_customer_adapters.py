"""Serves one base layer on a GPU, with the low-rank adapter of whichever customer is asking."""
import itertools
import time

import torch
from torch import nn

torch.set_num_threads(1)
WIDTH, RANK = 2048, 32


class AdaptedLinear(nn.Module):
    def __init__(self):
        super().__init__()
        self.base = nn.Linear(WIDTH, WIDTH, device="cuda")
        self.adapters = nn.ParameterDict()
        self.active = None

    def load(self, name, weights):
        on_device = weights.cuda()  # ALLOCATES faulty
        self.adapters[name] = nn.Parameter(on_device, requires_grad=False)  # CULPRIT faulty
        self.active = name

    def unload(self):
        self.active = None

    def forward(self, rows):
        result = self.base(rows)
        if self.active is not None:
            down, up = self.adapters[self.active]
            result = result + rows @ down.T @ up
        return result


layer = AdaptedLinear()
for customer in itertools.count():
    layer.load(f"customer_{customer}", torch.randn(2, RANK, WIDTH))
    with torch.no_grad():
        for _ in range(3):
            answer = layer(torch.rand(16, WIDTH, device="cuda")).argmax(1).tolist()
            time.sleep(0.05)
    layer.unload()
