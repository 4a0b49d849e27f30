"""Keeps two large buffers, each in a cycle. Each line of input is a statement."""
import gc
import os
import sys


def cycle(data):
    both = [data]
    both.append(both)
    return both


gc.disable()
kept, dropped = cycle(b"x" * (40 << 20)), cycle(b"x" * (48 << 20))
gc.collect()
print("ready", os.getpid(), flush=True)
for line in sys.stdin:
    exec(line)
    print("done", flush=True)
