"""Runs a translation encoder on a GPU sentence by sentence, and gathers each layer's mean state on
the host."""
import time

import torch
from torch import nn

torch.set_num_threads(1)


class Encoder(nn.Module):
    def __init__(self, width=256):
        super().__init__()
        self.expand = nn.ModuleList(nn.Linear(width, 4 * width) for _ in range(3))
        self.shrink = nn.ModuleList(nn.Linear(4 * width, width) for _ in range(3))

    def forward(self, hidden):
        states = []
        for expand, shrink in zip(self.expand, self.shrink):
            hidden = hidden + shrink(expand(hidden).relu())  # ALLOCATES faulty
            states.append(hidden)
        return states


def sentences():
    while True:
        time.sleep(0.15)
        yield torch.randn(int(torch.randint(20, 60, ())), 256, device="cuda")


encoder = Encoder().cuda().eval()
representations = []
for sentence in sentences():
    layers = encoder(sentence)  # CULPRIT faulty
    means = {f"l{depth}": state.mean(0).to("cpu") for depth, state in enumerate(layers)}  # CULPRIT faulty
    representations.append(means)  # CULPRIT faulty
    torch.cuda.empty_cache()
