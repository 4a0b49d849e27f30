"""A buffer fills and is flushed every four seconds, and each flush leaves a little behind."""
import os
import time

pending, leftovers = [], []
print("ready", os.getpid(), flush=True)
while True:
    for _ in range(40):
        pending.append(b"x" * (1 << 20))
        time.sleep(0.1)
    pending.clear()
    leftovers.append(b"y" * (6 << 20))  # CULPRIT
