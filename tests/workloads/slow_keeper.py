"""Keeps a little more memory all the time."""
import time

kept = []
while True:
    kept.append(b"\1" * 100_000)  # CULPRIT
    time.sleep(0.05)
