"""Leaks into the kind of container that its argument names, beside several that do not grow."""
import collections
import ctypes
import functools
import itertools
import os
import sys
import threading
import time
import types

ITEM_BYTES = 64 << 10
libc = ctypes.CDLL(None)
libc.malloc.restype = ctypes.c_void_p

results, history, shared = {}, [], []
trainer = types.SimpleNamespace(log=types.SimpleNamespace(batches=collections.deque()))
window, losses, pending, recent = collections.deque([b""] * 20, maxlen=20), [], [], {}


class Registry:
    seen = set()


def item(step):
    return str(step).encode().ljust(ITEM_BYTES)


def make_recorder():
    events = []
    return lambda step: events.append(item(step))


@functools.lru_cache(maxsize=None)
def lookup(step):
    return item(step)


@functools.lru_cache(maxsize=16)
def bounded(step):
    return item(step)


def rebind(step):
    global history
    history = history + [item(step)]


def leak_natively(step):
    ctypes.memset(libc.malloc(ITEM_BYTES), 1, ITEM_BYTES)


def steps():
    for step in itertools.count():
        bounded(step)
        window.append(str(step))
        losses.append(step / 3)  # it grows, but floats cannot be the leak
        recent[step] = [step]
        recent.pop(step - 16, None)
        pending.append(step)
        if step % 37 == 0:
            pending.clear()
        time.sleep(0.02)
        if step < 10_000:
            yield step


def worker():
    seen = []
    for step in steps():
        seen.append(item(step))


def share():
    for step in range(3000):
        shared.append(item(step))  # SHARES
        time.sleep(0.08)


record = make_recorder()
LEAKS = {
    "global": lambda step: results.update({step: item(step)}),
    "attribute": lambda step: trainer.log.batches.append(item(step)),
    "class": lambda step: Registry.seen.add(item(step)),
    "closure": record,
    "lru_cache": lookup,
    "rebound": rebind,
    "native": leak_natively,
}
os.write(1, f"ready {sys.argv[1]} {os.getpid()}\n".encode())
if sys.argv[1] == "local":
    threading.Thread(target=worker).start()
    threading.Event().wait()
if sys.argv[1] == "threads":
    for _ in range(3):
        threading.Thread(target=share).start()
    threading.Event().wait()
for number in steps():
    LEAKS[sys.argv[1]](number)
