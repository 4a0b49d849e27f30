"""A deep transformer with activation checkpointing on "cuda": 10,000 tensors a step.

Every fifth step keeps one hidden state, which is of the commonest size. Prints `ready PID` when warm, then
PyTorch's own total every 5 seconds, until it is killed.
"""
import os
import time

import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

LAYERS, WIDTH, HEADS, VOCABULARY, BATCH, LENGTH = 100, 256, 4, 384, 8, 32
KEEP_EVERY, REPORT_SECONDS = 5, 5


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(VOCABULARY, WIDTH)
        self.layers = nn.ModuleList(nn.TransformerEncoderLayer(WIDTH, HEADS, 4 * WIDTH, batch_first=True)
                                    for _ in range(LAYERS))
        self.head = nn.Linear(WIDTH, VOCABULARY)

    def finish(self, hidden):
        return torch.tanh(hidden)  # ALLOCATES

    def forward(self, tokens):
        hidden = self.embed(tokens)
        for layer in self.layers:
            hidden = checkpoint(layer, hidden, use_reentrant=False)
        hidden = checkpoint(self.finish, hidden, use_reentrant=False)
        return self.head(hidden), hidden


def train_step():
    tokens = torch.randint(VOCABULARY, (BATCH, LENGTH)).cuda()
    logits, hidden = model(tokens)
    loss = nn.functional.cross_entropy(logits.flatten(0, 1), tokens.flatten())
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    loss.item()
    return hidden.detach()


def tensors_made():
    return torch.cuda.memory_stats()["allocation.all.allocated"]


model = Model().cuda()
optimizer = torch.optim.AdamW(model.parameters())
samples = []
for _ in range(2):
    before = tensors_made()
    train_step()
print(tensors_made() - before, "tensors a step")
print("ready", os.getpid(), flush=True)
step, reported = 0, time.monotonic()
while True:
    step += 1
    hidden = train_step()
    if step % KEEP_EVERY == 0:
        samples.append(hidden)  # CULPRIT
    if time.monotonic() - reported > REPORT_SECONDS:
        reported = time.monotonic()
        print(f"{step} steps, allocated {torch.cuda.memory_allocated() / (1 << 20):.2f} MiB", flush=True)
