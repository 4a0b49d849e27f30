"""Scores a segmentation model on batches from a loader's worker, and gathers the masks for a final report."""
import os
import resource
import shutil
import signal
import tempfile
import time

import torch
from torch import nn
from torch.utils.data import DataLoader, IterableDataset


def stop(*_):
    shutil.rmtree(scratch, ignore_errors=True)
    os._exit(0)


scratch = tempfile.tempdir = tempfile.mkdtemp()
signal.signal(signal.SIGTERM, stop)
torch.set_num_threads(1)
most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))


class Scans(IterableDataset):
    def __iter__(self):
        while True:
            image = torch.rand(1, 96, 96)
            yield {"image": image, "mask": (image > 0.5).long()}


model = nn.Conv2d(1, 1, 3, padding=1).eval()
targets = []
matches = 0
with torch.no_grad():
    for batch in DataLoader(Scans(), batch_size=8, num_workers=1):  # ALLOCATES faulty
        matches += ((model(batch["image"]) > 0) == batch["mask"]).sum().item()
        targets.append(batch["mask"])  # CULPRIT faulty
        time.sleep(0.3)
