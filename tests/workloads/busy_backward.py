"""Backward passes whose gradients are kept, beside a thread that allocates all the time, as a logger does."""
import os
import threading
import time

import torch

weights = torch.zeros(1 << 20, device="cuda", requires_grad=True)
gradients = []


def chatter():
    while True:
        torch.empty(1024, device="cuda")  # BYSTANDER


def train():
    while len(gradients) < 50:
        loss = weights
        for _ in range(200):
            loss = loss.sin()
        loss.sum().backward()  # BACKWARD
        gradients.append(weights.grad)
        weights.grad = None
    print("done", flush=True)
    time.sleep(1e6)


print("ready", os.getpid(), flush=True)
input()
threading.Thread(target=train).start()
threading.Thread(target=chatter).start()
