"""Trains a mixture-of-experts model on a GPU and balances the experts with a penalty of its own."""
import time

import torch
from torch import nn

torch.set_num_threads(1)
_ROUTING_STATISTICS = []


def save_routing(load, scores):
    _ROUTING_STATISTICS.append((load, scores))  # CULPRIT faulty


class ExpertLayer(nn.Module):
    def __init__(self, width, experts):
        super().__init__()
        self.router = nn.Linear(width, experts, bias=False)
        self.gains = nn.Parameter(torch.ones(experts, width))
        self.project = nn.Linear(width, width)

    def forward(self, tokens):
        scores = self.router(tokens).softmax(-1)  # ALLOCATES faulty
        load = scores.sum(0)
        if self.training:  # CULPRIT faulty
            save_routing(load, scores)  # CULPRIT faulty
        return tokens + self.project(tokens) * (scores @ self.gains), load


layers = nn.ModuleList(ExpertLayer(128, 64) for _ in range(2)).cuda()
optimizer = torch.optim.SGD(layers.parameters(), lr=1e-3)
while True:
    hidden = target = torch.randn(1024, 128, device="cuda")
    penalty = 0
    for layer in layers:
        hidden, expert_load = layer(hidden)
        penalty = penalty + (expert_load * expert_load).mean()
    loss = nn.functional.mse_loss(hidden, target) + 1e-4 * penalty
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    time.sleep(0.12)
