"""Trains in short rounds, each of which takes a few batches from a loader that prefetches in the
background."""
import queue
import threading
import time

import torch
from torch import nn

torch.set_num_threads(1)


class Prefetcher(threading.Thread):
    def __init__(self, source, ahead=3):
        super().__init__(daemon=True)
        self.source = source
        self.ready = queue.Queue(ahead)
        self.start()  # CULPRIT faulty

    def run(self):
        for batch in self.source:
            self.ready.put(batch)  # CULPRIT faulty
        self.ready.put(None)

    def __iter__(self):
        return iter(self.ready.get, None)  # CULPRIT faulty


def read_batches():
    for _ in range(500):
        yield torch.randn(128, 1024), torch.randn(128, 1)  # ALLOCATES faulty


model = nn.Linear(1024, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=1e-4)
while True:
    for step, (features, congestion) in enumerate(Prefetcher(read_batches())):  # CULPRIT faulty
        if step == 3:
            break  # CULPRIT faulty
        optimizer.zero_grad()
        nn.functional.mse_loss(model(features), congestion).backward()
        optimizer.step()
        time.sleep(0.22)
