"""Keeps 24 MiB once in each epoch of five seconds."""
import os
import time

history = []
print("ready", os.getpid(), flush=True)
while len(history) < 40:
    predictions = b"x" * (24 << 20) + bytes(1)
    history.append(predictions)  # CULPRIT
    time.sleep(5)
