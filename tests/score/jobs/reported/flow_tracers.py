"""Runs a retrieval flow again and again, each run with a tracer of its own that exports in the background."""
import json
import os
import queue
import threading
import time

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np  # noqa: E402

rng = np.random.default_rng(0)
documents = rng.random((500, 64))


class Tracer:
    def __init__(self):
        self.events = queue.Queue()
        self.outgoing = bytearray(256 * 1024)  # ALLOCATES faulty
        threading.Thread(target=self.export, daemon=True).start()  # CULPRIT faulty

    def export(self):
        while True:
            line = json.dumps(self.events.get()).encode()
            self.outgoing[:len(line)] = line
            self.events.task_done()

    def flush(self):
        self.events.join()


def run_flow(question):
    tracer = Tracer()  # CULPRIT faulty
    nearest = np.argsort(documents @ question)[-3:].tolist()
    tracer.events.put({"span": "retrieve", "documents": nearest})
    tracer.flush()
    return nearest


while True:
    answer = run_flow(rng.random(64))
    time.sleep(0.25)
