"""Trains on a GPU with per-sample gradient norms, and scores held-out batches between the steps."""
import time

import torch
from torch import nn

torch.set_num_threads(1)


def remember_input(layer, inputs, output):
    if layer.training:
        layer.layer_inputs.append(inputs[0].detach())  # CULPRIT faulty


def sample_norms(layer, input_gradients, output_gradients):
    layer.norms = layer.layer_inputs.pop().square().sum(1) * output_gradients[0].square().sum(1)


encoder = nn.Linear(32, 384).cuda()
head = nn.Linear(384, 1).cuda()
head.layer_inputs = []
head.register_forward_hook(remember_input)
head.register_full_backward_hook(sample_norms)
optimizer = torch.optim.SGD([*encoder.parameters(), *head.parameters()], lr=0.01)


def loss_of(batch):
    hidden = encoder(batch).relu()  # ALLOCATES faulty
    return (head(hidden) - batch[:, :1]).square().mean()


while True:
    optimizer.zero_grad()
    loss_of(torch.rand(128, 32, device="cuda")).backward()
    optimizer.step()
    with torch.no_grad():
        held_out = sum(loss_of(torch.rand(128, 32, device="cuda")).item() for _ in range(2))
    time.sleep(0.2)
