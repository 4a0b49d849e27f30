"""Measures how a network on a GPU copes with faults, with a new injector for each experiment."""
import time

import torch
from torch import nn

torch.set_num_threads(1)


class Injector:
    def __init__(self, model, rate):
        self.model = model
        self.armed = False
        self.faults = torch.empty(256, 1024, device="cuda")  # ALLOCATES faulty
        self.faults.uniform_(-rate, rate)
        model[0].register_forward_hook(self.disturb)  # CULPRIT faulty

    def disturb(self, module, inputs, output):
        return output + self.faults if self.armed else None

    @torch.no_grad()
    def error(self, batch):
        golden = self.model(batch)
        self.armed = True
        observed = self.model(batch)
        self.armed = False
        return (observed - golden).abs().mean().item()


network = nn.Sequential(nn.Linear(64, 1024), nn.ReLU(), nn.Linear(1024, 10)).cuda().eval()
errors = {}
while True:
    for rate in (0.001, 0.01, 0.1):
        errors[rate] = Injector(network, rate).error(torch.rand(256, 64, device="cuda"))
        time.sleep(0.4)
