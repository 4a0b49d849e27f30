"""Trains a classifier on a large image set that a loader's worker process decodes and memoizes."""
import time

import torch
from torch import nn

torch.set_num_threads(1)


class Images(torch.utils.data.Dataset):
    def __init__(self, count, memoize=True):  # CULPRIT faulty
        self.count = count
        self.memoize = memoize
        self.decoded = {}

    def __len__(self):
        return self.count

    def decode(self, index):
        generator = torch.Generator().manual_seed(index)
        return torch.randint(256, (3, 128, 128), dtype=torch.uint8, generator=generator)  # ALLOCATES faulty

    def __getitem__(self, index):
        image = self.decoded.get(index)
        if image is None:
            image = self.decode(index)
            if self.memoize:  # CULPRIT faulty
                self.decoded[index] = image  # CULPRIT faulty
        top, left = torch.randint(96, (2,)).tolist()
        return image[:, top:top + 32, left:left + 32] / 255, index % 64


images = Images(200_000)  # CULPRIT faulty
loader = torch.utils.data.DataLoader(images, batch_size=8, shuffle=True, num_workers=1)
model = nn.Sequential(nn.Conv2d(3, 8, 4, stride=4), nn.ReLU(), nn.Flatten(), nn.Linear(512, 64))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
while True:
    for crops, labels in loader:
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(crops), labels).backward()
        optimizer.step()
        time.sleep(0.1)
