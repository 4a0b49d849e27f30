"""Synthesizes speech for clients that often time out, and drops a request's audio however it ends."""
import asyncio
import itertools
import os

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np  # noqa: E402

rng = np.random.default_rng(0)
accumulated = {}


async def synthesize(request):
    accumulated[request] = []
    try:
        for _ in range(30):
            accumulated[request].append(rng.random(12_000, dtype=np.float32))
            await asyncio.sleep(0.2)
        return np.concatenate(accumulated[request])
    finally:
        del accumulated[request]


async def listen(request):
    try:
        await asyncio.wait_for(synthesize(request), 2.1 + request % 8)
    except asyncio.TimeoutError:
        pass


async def main():
    listeners = set()
    for request in itertools.count():
        task = asyncio.create_task(listen(request))
        listeners.add(task)
        task.add_done_callback(listeners.discard)
        await asyncio.sleep(0.25)


asyncio.run(main())
