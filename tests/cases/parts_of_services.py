"""Growth inside a coroutine, in threads that never end, or in a queue with a bound: one for each mode."""
import asyncio
import os
import queue
import sys
import threading
import time


async def dictate():
    recording = bytearray()
    while True:
        recording.extend(os.urandom(64_000))  # CULPRIT coroutine
        await asyncio.sleep(0.05)


async def serve():
    group = asyncio.gather(dictate())
    await group


def export(events):
    outgoing = bytearray(os.urandom(256_000))
    while True:
        outgoing[0] = events.get()


def start_exporters():
    while True:
        threading.Thread(target=export, args=[queue.Queue()], daemon=True).start()  # CULPRIT threads
        time.sleep(0.2)


def fill_queue():
    while True:
        frames.put(os.urandom(64_000))  # CULPRIT queue
        time.sleep(0.05)


frames = queue.Queue(10_000)
print("ready", os.getpid(), flush=True)
{"coroutine": lambda: asyncio.run(serve()), "threads": start_exporters, "queue": fill_queue}[sys.argv[1]]()
