"""Stays level until a line comes on stdin, and then keeps 4 MiB a second."""
import os
import time

kept = []
print("ready", os.getpid(), flush=True)
input()
while True:
    kept.append(b"x" * 65536)  # CULPRIT
    time.sleep(1 / 64)
