"""Trains a vector quantizer on a GPU that tracks a moving average of its learnable codebook's spread."""
import time

import torch
from torch import nn

torch.set_num_threads(1)


class Quantizer(nn.Module):
    def __init__(self, codes, width):
        super().__init__()
        self.codebook = nn.Parameter(torch.randn(codes, width))
        self.register_buffer("spread", torch.ones(width))

    def forward(self, vectors):
        centred = self.codebook - self.codebook.mean(0)  # ALLOCATES faulty
        self.spread = 0.99 * self.spread + 0.01 * (centred * centred).mean(0)  # CULPRIT faulty
        weights = (vectors @ self.codebook.t()).softmax(1)
        return weights @ self.codebook


quantizer = Quantizer(512, 64).cuda()
optimizer = torch.optim.SGD(quantizer.parameters(), lr=0.01)
while True:
    embeddings = torch.randn(128, 64, device="cuda")
    loss = nn.functional.mse_loss(quantizer(embeddings), embeddings)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    time.sleep(0.07)
