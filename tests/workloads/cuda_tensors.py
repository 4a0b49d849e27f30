"""Allocates CUDA tensors on command. After each one it prints PyTorch's own totals for each device."""
import json
import os
import sys
import time

import torch

MIB = 1 << 20
DEVICES = range(min(torch.cuda.device_count(), 2))
kept = []


def tensor(size, device=0):
    return torch.empty(size, dtype=torch.uint8, device=f"cuda:{device}")


def warm():
    for device in DEVICES:
        kept.append(tensor(3 * MIB, device))


def hold():
    for device in DEVICES:
        kept.append(tensor((200 + 100 * device) * MIB, device))  # LARGE
        kept.extend([tensor(4096, device) for _ in range(10)])  # SMALL
        tensor(64 * MIB, device)  # TEMPORARY


def spike():
    tensor(4096 * MIB)


def splinter():
    """Leaves a small tensor in each of several large segments."""
    large = [tensor(1024 * MIB) for _ in range(4)]
    del large
    for _ in range(4):
        large = tensor(1000 * MIB)
        kept.append((tensor(20 * MIB), large))
    kept[-4:] = [small for small, _ in kept[-4:]]


def overflow():
    try:
        tensor(1 << 40)  # OVERFLOW
    except torch.cuda.OutOfMemoryError:
        print("caught", flush=True)


def leak():
    while True:
        kept.append(tensor(4 * MIB))  # LEAK
        tensor(32 * MIB)
        time.sleep(0.1)


COMMANDS = {"warm": warm, "hold": hold, "spike": spike, "splinter": splinter, "overflow": overflow,
            "leak": leak, "drop": kept.clear, "empty_cache": torch.cuda.empty_cache}

print("ready", os.getpid(), flush=True)
for line in sys.stdin:
    COMMANDS[line.strip()]()
    totals = [[torch.cuda.memory_allocated(device), torch.cuda.memory_reserved(device)] for device in DEVICES]
    print("done", json.dumps(totals), flush=True)
