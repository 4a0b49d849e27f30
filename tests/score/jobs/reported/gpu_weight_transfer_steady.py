"""Sends a GPU model's weights to a server after each step, packed on two streams that it makes once."""
import itertools
import time

import torch
from torch import nn

torch.set_num_threads(1)
model = nn.Sequential(*[nn.Linear(512, 512) for _ in range(8)]).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
streams = [torch.cuda.Stream(), torch.cuda.Stream()]


@torch.no_grad()
def send_weights():
    for stream, layers in zip(itertools.cycle(streams), [model[:3], model[3:5], model[5:]]):
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            packed = torch.cat([weight.flatten() for weight in layers.parameters()])
            packed.half().cpu()
        stream.synchronize()


while True:
    optimizer.zero_grad()
    model(torch.rand(64, 512, device="cuda")).square().mean().backward()
    optimizer.step()
    send_weights()
    time.sleep(0.15)
