"""Explains an ensemble's predictions on a GPU, one member at a time, with hooks that it removes
afterwards."""
import itertools
import time

import torch
from torch import nn

torch.set_num_threads(1)


def remember(module, inputs, output):
    module.seen = inputs[0].detach(), output.detach()


def attribute(model, sequences):
    layers = [layer for layer in model if isinstance(layer, nn.ReLU)]
    handles = [layer.register_forward_hook(remember) for layer in layers]
    try:
        gradient, = torch.autograd.grad(model(sequences).sum(), sequences)
        scale = sum((layer.seen[1] - layer.seen[0]).mean() for layer in layers)
        return (gradient * scale).cpu()
    finally:
        for layer, handle in zip(layers, handles):
            handle.remove()
            del layer.seen


ensemble = [
    nn.Sequential(nn.Linear(400, 512), nn.ReLU(), nn.Linear(512, 512), nn.ReLU(), nn.Linear(512, 1)).cuda()
    for _ in range(12)
]
for member in itertools.cycle(ensemble):
    attributions = attribute(member, torch.rand(1024, 400, device="cuda", requires_grad=True))
    time.sleep(0.15)
