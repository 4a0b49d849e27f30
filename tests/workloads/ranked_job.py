"""Data-parallel training for any launcher: ranked_job.py FAULT... With no fault it is healthy.

leak        every rank keeps its outputs
stray       every rank asks about GPU 0 before it chooses its own
average     the last rank alone keeps an average of a large model on its GPU
table       the last rank alone keeps a large table on the host
pipeline    no fault: the first stage has a larger part of the model
loader      no fault: each rank has two loader workers
"""
import os
import sys
import time

import torch
from torch import distributed, nn

LIFETIME_S = 600


def train(rank, world_size, device_index, modes):
    torch.set_num_threads(1)
    is_last = rank == world_size - 1
    if "stray" in modes:
        torch.cuda.mem_get_info(0)  # CULPRIT stray
    torch.cuda.set_device(device_index)
    layer_count = 100 if "pipeline" in modes and rank == 0 else 4
    model = nn.Sequential(*(nn.Linear(1024, 1024, device="cuda") for _ in range(layer_count)))
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    inputs = torch.ones(256, 1024, device="cuda")
    extras = {}
    if "average" in modes and is_last:
        average = [torch.empty(128 << 20, dtype=torch.uint8, device="cuda") for _ in range(8)]
        extras["layers"] = len(average)
    if "table" in modes and is_last:
        table = b"\1" * (400 << 20)
        extras["bytes"] = len(table)
    if "loader" in modes:
        extras["batches"] = iter(torch.utils.data.DataLoader(range(100), num_workers=2))
    seen, started = [], time.monotonic()
    sys.stdout.write(f"ready {rank} {os.getpid()}\n")
    sys.stdout.flush()
    while time.monotonic() - started < float(os.environ.get("JOB_SECONDS", LIFETIME_S)):
        output = model(inputs)  # ALLOCATES
        output.sum().backward()
        optimizer.step()
        optimizer.zero_grad()
        if "leak" in modes:
            seen.append(output.detach())  # CULPRIT leak
        time.sleep(0.2)


if __name__ == "__main__":
    RANK, WORLD_SIZE = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    distributed.init_process_group("gloo")
    train(RANK, WORLD_SIZE, int(os.environ["LOCAL_RANK"]), sys.argv[1:])
