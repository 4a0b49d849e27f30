"""Keeps Ray's references until it is told otherwise: ray_references.py driver|actor|put

Each line of input is a statement, which then runs after each new reference. The answer has the number
of tasks so far, and the bytes that the kernel has given to the store's file.
"""
import os
import select
import sys
from pathlib import Path

# Without the second setting, Ray looks for a route to a public address to learn its own.
os.environ.update(RAY_USAGE_STATS_ENABLED="0", RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0")
import numpy as np  # noqa: E402
import ray  # noqa: E402


@ray.remote
def produce():
    return np.ones(800 << 10, np.uint8)


@ray.remote(num_cpus=0)
class Scheduler:
    def __init__(self):
        self.pending = {}

    def submit(self):
        self.pending[produce.remote()] = len(self.pending)  # ACTOR


def store_bytes():
    raylet, = ray._private.worker._global_node.all_processes["raylet"]
    return max(link.stat().st_blocks * 512 for link in Path(f"/proc/{raylet.process.pid}/fd").iterdir()
               if os.path.realpath(link).startswith("/dev/shm/plasma"))


ray.init(num_cpus=1, num_gpus=0, include_dashboard=False, object_store_memory=1500 << 20,
         _node_ip_address="127.0.0.1")
scheduler, refs, pairs, fix, count = Scheduler.remote(), [], [], "", 0
# These items share one reference, so they keep no more as they pile up.
shared, log = ray.put(0), []
print("ready", os.getpid(), flush=True)
while True:
    log.append({"input": shared})
    if sys.argv[1] == "driver":
        refs.append(produce.remote())  # DRIVER
    elif sys.argv[1] == "put":
        pairs.append((count, ray.put(np.ones(800 << 10, np.uint8))))  # PUT
    else:
        ray.get(scheduler.submit.remote())
    exec(fix)
    count += 1
    if select.select([sys.stdin], [], [], 0.1)[0]:
        fix = sys.stdin.readline()
        # On a busy machine the tasks lag, and their results are not in the store yet.
        ray.wait(refs, num_returns=len(refs))
        print("done", count, store_bytes(), flush=True)
