"""Leaks, each of which advised_fixes.py mends as the advice says: advised.py NAME.

A line of input makes it take on the fix, and print how much memory its next steps add.
"""
import asyncio
import concurrent.futures
import functools
import gc
import io
import itertools
import logging
import os
import select
import shelve
import sqlite3
import sys
import time
import weakref
from pathlib import Path
from unittest import mock

STEP_BYTES, STEPS = 200_000, 400
numbers = itertools.count()
results, sessions, seen, failures, heads, losses = [], {}, set(), [], [], []
stream, client, shelf = io.BytesIO(), mock.Mock(), shelve.Shelf({}, writeback=True)
executor, loop = concurrent.futures.ThreadPoolExecutor(1), asyncio.new_event_loop()
requests, recordings = {}, [bytearray() for _ in range(10)]
database = sqlite3.connect(":memory:")
database.execute("CREATE TABLE blobs (data BLOB)")


def payload():
    return b"x" * STEP_BYTES + next(numbers).to_bytes(8, "little")


class Reader:
    def __init__(self):
        self.data = payload()

    @functools.lru_cache(maxsize=10_000)
    def size(self):
        return len(self.data)

    def close(self):
        pass


class Walker:
    def __init__(self, state):
        self.state = state


class Blob:
    """It pickles to nothing, so that only a shelf's cache keeps its data."""

    def __init__(self):
        self.data = payload()

    def __getstate__(self):
        return {}


@functools.lru_cache(maxsize=None)
def render(number):
    return payload()


def fail(data):
    raise ValueError(len(data))


def leak_list():
    results.append(payload())


def leak_dict():
    sessions[next(numbers)] = payload()


def leak_set():
    seen.add(payload())


def leak_cache():
    render(next(numbers))


def leak_method_cache():
    Reader().size()


def leak_finalizer():
    reader = Reader()
    weakref.finalize(reader, reader.close)


def leak_loggers():
    logging.getLogger(f"job{next(numbers)}").context = payload()


def leak_executor():
    executor.submit(lambda data: time.sleep(0.001 if sys.argv[-1] == "fixed" else 0.2), payload())


def leak_timers():
    loop.call_later(3600, len, payload())


def leak_mock():
    client(payload())


def leak_stream():
    stream.write(payload())


def leak_shelf():
    shelf["%d" % next(numbers)] = Blob()


def leak_exceptions():
    try:
        fail(payload())
    except ValueError as error:
        failures.append(error)


def leak_cycles():
    reader = Reader()
    reader.itself = reader


def leak_database():
    database.execute("INSERT INTO blobs VALUES (?)", (payload(),))


def leak_some_requests():
    number = next(numbers)
    requests[number] = payload()
    if number % 4 == 0:
        requests.pop(number)


def leak_items():
    for each in recordings:
        each.extend(payload()[:STEP_BYTES // len(recordings)])


def leak_state():
    global observed
    observed = walker.state * 2
    walker.state += layer(observed.expand(STEP_BYTES // 16, 4).tanh()).sum()


def leak_views():
    heads.append(numpy.ones(STEP_BYTES, numpy.uint8)[:4])


def leak_frame():
    global frame
    rows = pandas.DataFrame({"price": numpy.ones(STEP_BYTES // 8)})
    frame = pandas.concat([frame, rows], ignore_index=True)


def leak_hooks():
    layer.register_forward_hook(functools.partial(lambda data, *_: None, payload()))


def leak_graphs():
    losses.append(layer(torch.ones(STEP_BYTES // 16, 4)).sum())


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


name = sys.argv[1]
if name in ("views", "frame"):
    import numpy
if name == "frame":
    import pandas
    frame = pandas.DataFrame({"price": [0.0]})
if name in ("hooks", "graphs", "state"):
    import torch
    torch.set_num_threads(1)
    layer, walker = torch.nn.Linear(4, 1), Walker(torch.zeros(1))
gc.disable()
step = globals()[f"leak_{name}"]
step()
print("ready", os.getpid(), flush=True)
while not select.select([sys.stdin], [], [], 0.05)[0]:
    step()
exec(Path(__file__).with_name("advised_fixes.py").read_text())
