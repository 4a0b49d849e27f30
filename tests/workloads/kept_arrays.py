"""Keeps 64 MiB of arrays for each line of its input: kept_arrays.py numpy|torch."""
import importlib
import os
import sys

library, kept = importlib.import_module(sys.argv[1]), []
print("ready", os.getpid(), flush=True)
for _ in sys.stdin:
    for _ in range(16):
        kept.append(library.ones(1 << 20, dtype=library.float32))  # CULPRIT
    print("done", flush=True)
