"""Each of fifty users has a large table that stays as it is, and a log that grows."""
import collections
import os
import sys
import time

MAX_ENTRIES = 5000 if "bounded" in sys.argv else None


class User:
    def __init__(self):
        self.table = os.urandom(1 << 20)
        self.log = collections.deque(maxlen=MAX_ENTRIES)

    def serve(self):
        self.log.append(os.urandom(2000))  # CULPRIT


def serve_all():
    for user in users.values():
        user.serve()


users = {f"user {number}": User() for number in range(50)}
print("ready", os.getpid(), flush=True)
while True:
    serve_all()
    time.sleep(0.05)
