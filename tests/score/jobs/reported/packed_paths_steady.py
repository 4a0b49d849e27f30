"""Loads features in two worker processes from a long list of paths that is packed into one NumPy array."""
import os
import time
import zlib

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np  # noqa: E402
import torch  # noqa: E402

torch.set_num_threads(1)


class Features(torch.utils.data.Dataset):
    def __init__(self, count):
        self.paths = np.fromiter((b"/features/%0200d.npy" % index for index in range(count)), "S216", count)

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        return torch.full((64,), zlib.crc32(self.paths[index]) / 2**32)


loader = torch.utils.data.DataLoader(Features(300_000), batch_size=128, shuffle=True, num_workers=2)
model = torch.nn.Linear(64, 64)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
while True:
    for batch in loader:
        optimizer.zero_grad()
        torch.nn.functional.mse_loss(model(batch), batch).backward()
        optimizer.step()
        time.sleep(0.07)
