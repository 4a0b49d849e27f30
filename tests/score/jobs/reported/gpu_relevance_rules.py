"""Explains a classifier's answers on a GPU, with a rule that rescales the gradient of its first block."""
import time

import torch
from torch import nn

torch.set_num_threads(1)


class Rule:
    def attach(self, module, inputs, output):
        self.output = output
        output.grad_fn.next_functions[0][0].register_prehook(self.rescale)  # CULPRIT faulty

    def rescale(self, gradients):
        return (gradients[0] / (self.output.detach().abs() + 1e-6),)


def explain(images):
    handle = block.register_forward_hook(Rule().attach)
    hidden = block(images.requires_grad_())  # ALLOCATES faulty
    handle.remove()
    relevance, = torch.autograd.grad(head(hidden)[:, 0].sum(), images)
    return relevance.abs().sum(1).cpu()


block = nn.Sequential(nn.Linear(48, 1024), nn.ReLU()).cuda().requires_grad_(False)
head = nn.Linear(1024, 10).cuda().requires_grad_(False)
while True:
    heat = explain(torch.rand(64, 48, device="cuda"))
    time.sleep(0.1)
