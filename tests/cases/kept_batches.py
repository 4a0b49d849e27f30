"""An evaluation loop keeps each batch's targets. They came from a DataLoader worker, so each is
a shared-memory file that stays mapped, and no allocator sees it. Fix: keep targets.clone()."""
import os
import time
import torch
from torch.utils.data import DataLoader, IterableDataset

torch.set_num_threads(1)
MAX_KEPT = 800  # each holds a descriptor


class Masks(IterableDataset):
    def __iter__(self):
        while True:
            yield torch.ones(256, 256)


batches = iter(DataLoader(Masks(), batch_size=4, num_workers=1, multiprocessing_context="fork"))
next(batches)
print("ready", os.getpid(), flush=True)
seen, covered = [], 0
while True:
    targets = next(batches)  # ALLOCATES
    covered += targets.sum().item()  # FAULTS
    if len(seen) < MAX_KEPT:
        seen.append(targets)  # CULPRIT
    time.sleep(0.1)
