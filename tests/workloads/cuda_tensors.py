"""Allocates CUDA tensors on command. After each one it prints PyTorch's own totals for each device."""
import json
import os
import sys
import time

import torch

MIB = 1 << 20
DEVICES = range(min(torch.cuda.device_count(), 2))
kept = []


def on(device):
    return {"dtype": torch.uint8, "device": f"cuda:{device}"}


def warm():
    for device in DEVICES:
        kept.append(torch.empty(3 * MIB, **on(device)))


def hold():
    for device in DEVICES:
        kept.append(torch.empty((200 + 100 * device) * MIB, **on(device)))  # LARGE
        kept.extend([torch.empty(4096, **on(device)) for _ in range(10)])  # SMALL
        torch.empty(64 * MIB, **on(device))  # TEMPORARY


def spike():
    torch.empty(4096 * MIB, **on(0))


def splinter():
    """Leaves a small tensor in each of several large segments."""
    large = [torch.empty(1024 * MIB, **on(0)) for _ in range(4)]
    del large
    for _ in range(4):
        large = torch.empty(1000 * MIB, **on(0))
        kept.append((torch.empty(20 * MIB, **on(0)), large))
    kept[-4:] = [small for small, _ in kept[-4:]]


def overflow():
    try:
        torch.empty(1 << 40, **on(0))  # OVERFLOW
    except torch.cuda.OutOfMemoryError:
        print("caught", flush=True)


def leak():
    while True:
        kept.append(torch.empty(4 * MIB, **on(0)))  # LEAK
        torch.empty(32 * MIB, **on(0))
        time.sleep(0.1)


COMMANDS = {"warm": warm, "hold": hold, "spike": spike, "splinter": splinter, "overflow": overflow,
            "leak": leak, "drop": kept.clear, "empty_cache": torch.cuda.empty_cache}

print("ready", os.getpid(), flush=True)
for line in sys.stdin:
    COMMANDS[line.strip()]()
    totals = [[torch.cuda.memory_allocated(device), torch.cuda.memory_reserved(device)] for device in DEVICES]
    print("done", json.dumps(totals), flush=True)
