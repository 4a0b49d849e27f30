"""Normalizes activations with a kernel specialized for each scale, or plainly where none can be built."""
import random
import time

import torch

torch.set_num_threads(1)


class OutOfResources(Exception):
    pass


class Kernel:
    def __init__(self, width, scale):
        self.scale = scale
        self.problem = OutOfResources(f"{width} columns do not fit") if width > 512 else None

    def run(self, activations):
        if self.problem:
            raise self.problem  # CULPRIT faulty
        return activations * (self.scale / activations.norm(dim=1, keepdim=True))


kernels = {}


def normalize(activations, scale):
    key = activations.shape[1], scale
    if key not in kernels:
        kernels[key] = Kernel(*key)  # CULPRIT faulty
    try:
        return kernels[key].run(activations)
    except OutOfResources:
        return scale * torch.nn.functional.normalize(activations)


def forward(width, scale):
    activations = torch.randn(96, width)  # ALLOCATES faulty
    return normalize(activations, scale).mean().item()


while True:
    result = forward(random.choice((256, 768, 1024)), round(random.uniform(0.5, 2), 4))
    time.sleep(0.1)
