"""A PyTorch process of about 4 GiB that computes: full_job.py RECORDS. A line on stdin profiles it."""

import os
import sys
import threading
import time

import torch

PERIOD_S = 0.05


class Record:
    def __init__(self, number: int) -> None:
        self.name, self.score = f"record {number}", number / 2


def profile(name: str) -> int:
    if name == "guppy3":
        from guppy import hpy  # type: ignore
        return int(hpy().heap().size)
    from pympler import muppy, summary  # type: ignore
    return sum(row[2] for row in summary.summarize(muppy.get_objects()))


def peak_kib() -> int:
    with open("/proc/self/status") as status:
        return next(int(line.split()[1]) for line in status if line.startswith("VmHWM"))


def answer() -> None:
    for request in sys.stdin:
        began, before_kib = time.monotonic(), peak_kib()
        seen_bytes = profile(request.strip())
        print("done", time.monotonic() - began, (peak_kib() - before_kib) << 10, seen_bytes, flush=True)


torch.set_num_threads(1)
model = torch.nn.Sequential(*(torch.nn.Linear(2048, 2048) for _ in range(64)))
predictions = [torch.ones(256, 1024) for _ in range(2800)]
records = [Record(number) for number in range(int(sys.argv[1]))]
matrix = torch.ones(128, 128)
threading.Thread(target=answer, daemon=True).start()
print("ready", os.getpid(), flush=True)
while True:
    start, steps = time.monotonic(), 0
    while (now := time.monotonic()) < start + PERIOD_S:
        matrix @ matrix
        steps += 1
    print("ns", (now - start) / steps * 1e9, flush=True)
