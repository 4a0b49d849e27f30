"""Trains under Accelerate, and builds a loader with a persistent worker for each evaluation."""
import os
import shutil
import signal
import tempfile
import time

os.environ["HF_HUB_OFFLINE"] = os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

import torch  # noqa: E402
from accelerate import Accelerator  # noqa: E402
from torch import nn  # noqa: E402
from torch.utils.data import DataLoader, TensorDataset  # noqa: E402


def stop(*_):
    shutil.rmtree(scratch, ignore_errors=True)
    os._exit(0)


scratch = tempfile.tempdir = tempfile.mkdtemp()
signal.signal(signal.SIGTERM, stop)
torch.set_num_threads(1)
accelerator = Accelerator(cpu=True)
model = nn.Linear(64, 4)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
held_out = TensorDataset(torch.rand(128, 64), torch.randint(4, (128,)))


@torch.no_grad()
def evaluate():
    loader = DataLoader(held_out, batch_size=32, num_workers=1, persistent_workers=True)  # CULPRIT faulty
    loader = accelerator.prepare(loader)  # CULPRIT faulty
    correct = 0
    for features, labels in loader:  # CULPRIT faulty
        correct += (model(features).argmax(1) == labels).sum().item()
    return correct / len(held_out)


while True:
    accuracy = evaluate()
    for _ in range(50):
        optimizer.zero_grad()
        accelerator.backward(nn.functional.cross_entropy(model(torch.rand(32, 64)), torch.randint(4, (32,))))
        optimizer.step()
        time.sleep(0.08)
