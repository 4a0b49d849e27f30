"""Greenlets copy pieces of the C stack to the heap and back, and allocate as they do."""
import sys

import greenlet

kept = []


def work(depth):
    if depth:
        return list(map(work, [depth - 1]))
    for _ in range(50):
        kept.append(bytes(10_000))  # LEAKS
        greenlet.getcurrent().parent.switch()


print("ready", flush=True)
for _ in sys.stdin:
    workers = [greenlet.greenlet(work) for _ in range(8)]
    for depth, worker in enumerate(workers):
        worker.switch(depth)
    while any(workers):
        for worker in filter(None, workers):
            worker.switch()
    print("done", len(kept), flush=True)
