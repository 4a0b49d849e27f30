"""Each request starts a task that waits for a shutdown, and that nobody cancels."""
import asyncio
import os


async def keep_alive(shutdown):
    buffer = b"x" * 100_000  # ALLOCATES
    await shutdown.wait()  # CULPRIT
    return buffer


async def serve():
    shutdown = asyncio.Event()
    print("ready", os.getpid(), flush=True)
    while True:
        reply = b"y" * 100_000
        asyncio.create_task(keep_alive(shutdown))  # CULPRIT
        await asyncio.sleep(0.03)
        assert reply


asyncio.run(serve())
