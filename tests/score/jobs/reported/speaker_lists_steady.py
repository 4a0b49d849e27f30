"""Trains on a list of utterances whose pages the loader's worker copies, once, as it touches them."""
import os
import random
import shutil
import signal
import tempfile
import time

import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset


def stop(*_):
    shutil.rmtree(scratch, ignore_errors=True)
    os._exit(0)


scratch = tempfile.tempdir = tempfile.mkdtemp()
signal.signal(signal.SIGTERM, stop)
torch.set_num_threads(1)


class Utterances(Dataset):
    def __init__(self):
        self.paths = [f"corpus/speaker-{number % 7000:05}/utterance-{number:09}" for number in range(300_000)]

    def __len__(self):
        return 10_000

    def __getitem__(self, index):
        return torch.tensor([float(path[-1]) for path in random.choices(self.paths, k=16)])


model = nn.Linear(16, 8)
optimizer = torch.optim.SGD(model.parameters(), lr=0.001)
loader = DataLoader(Utterances(), batch_size=32, num_workers=1, persistent_workers=True)
while True:
    for batch in loader:
        optimizer.zero_grad()
        model(batch).square().mean().backward()
        optimizer.step()
        time.sleep(0.1)
