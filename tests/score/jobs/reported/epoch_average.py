"""Trains a deep residual classifier through one very long epoch and tracks its average loss and accuracy."""
import time

import torch
from torch import nn

torch.set_num_threads(1)


class Average:
    def __init__(self):
        self.total = torch.tensor(0.0)
        self.count = 0

    def update(self, value):
        self.total += value  # CULPRIT faulty
        self.count += 1

    def read(self):
        return self.total.item() / self.count


class Classifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.blocks = nn.ModuleList(nn.Linear(16, 16) for _ in range(48))
        self.head = nn.Linear(16, 10)

    def forward(self, features):
        for block in self.blocks:
            features = features + 0.1 * block(features).tanh()  # ALLOCATES faulty
        return self.head(features)


model = Classifier()
optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
train_loss, train_accuracy = Average(), Average()
while True:
    inputs, labels = torch.randn(8, 16), torch.randint(10, (8,))
    optimizer.zero_grad()
    logits = model(inputs)
    loss = nn.functional.cross_entropy(logits, labels)
    loss.backward()
    optimizer.step()
    train_loss.update(loss)  # CULPRIT faulty
    train_accuracy.update((logits.argmax(1) == labels).float().mean())
    status = f"loss {train_loss.read():.3f}, accuracy {train_accuracy.read():.3f}"
    time.sleep(0.03)
