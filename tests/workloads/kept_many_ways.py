"""Memory that is kept in awkward ways. It runs each line of its input as a statement of its own."""
import functools
import os
import sys
import threading

import pyarrow.compute
import torch

MIB = 1 << 20


def resident_bytes():
    with open("/proc/self/statm") as statm:
        return int(statm.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")


class Settings:
    pass


class Reader:
    @functools.lru_cache(maxsize=128)
    def size(self):
        return len(self.data)


def wait_with(event):
    scratch = b"x" * (60 << 10) + bytes(1)
    event.wait()
    return scratch


def build_model():
    built = torch.nn.Sequential(*(torch.nn.Linear(3000, 3000) for _ in range(3)))
    return built, torch.optim.SGD(built.parameters())


def fill_cache():
    for _ in range(2):
        reader = Reader()
        reader.data = b"x" * (40 * MIB)
        reader.size()


model, optimizer = build_model()
settings = Settings()
table = settings.table = second_name = b"x" * (70 * MIB)
parts = {"table": table, "other": None}
hooked = torch.ones(15 * MIB, requires_grad=True)
hooked.register_hook(lambda gradient: gradient)
fill_cache()
columns = [pyarrow.compute.random(1 << 18) for _ in range(50)]
del columns
stop = threading.Event()
for _ in range(1000):
    threading.Thread(target=wait_with, args=(stop,), daemon=True).start()
print("ready", os.getpid(), flush=True)
for statement in sys.stdin:
    exec(statement)
    print("done", resident_bytes(), flush=True)
