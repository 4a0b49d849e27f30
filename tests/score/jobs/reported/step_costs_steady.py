"""Trains a sentence classifier whose step returns its predictions undetached and its loss as a number."""
import statistics
import time

import torch
from torch import nn

torch.set_num_threads(1)


class Trainer:
    def __init__(self):
        self.model = nn.Sequential(nn.Embedding(2000, 64), nn.Flatten(), nn.Linear(1280, 128), nn.Tanh(),
                                   nn.Linear(128, 2))
        self.optimizer = torch.optim.AdamW(self.model.parameters())
        self.costs = []

    def step(self, sentences, labels):
        predictions = self.model(sentences)
        loss = nn.functional.cross_entropy(predictions, labels)
        self.costs.append(loss.item())
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()
        return predictions, loss.item()

    def epoch(self):
        self.costs = []
        correct = 0
        for _ in range(100):
            labels = torch.randint(2, (64,))
            predictions, _ = self.step(torch.randint(2000, (64, 20)), labels)
            correct += (predictions.argmax(1) == labels).sum()
            time.sleep(0.04)
        return statistics.fmean(self.costs), correct / 6400


trainer = Trainer()
while True:
    cost, accuracy = trainer.epoch()
