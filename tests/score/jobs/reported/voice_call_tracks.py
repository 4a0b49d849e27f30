"""Runs a voice bot on a call that carries audio and video. The bot detects speech in the audio."""
import asyncio
import os

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np  # noqa: E402

rng = np.random.default_rng(0)


class Frame:
    def __init__(self, timestamp, size):
        self.timestamp = timestamp
        self.data = rng.integers(256, size=size, dtype=np.uint8)  # ALLOCATES faulty


class RemoteTrack:
    def __init__(self):
        self._queue = asyncio.Queue()  # CULPRIT faulty

    async def deliver(self, frame):
        await self._queue.put(frame)  # CULPRIT faulty

    async def recv(self):
        return await self._queue.get()


async def receive(track, size, period):
    while True:
        await track.deliver(Frame(asyncio.get_running_loop().time(), size))  # CULPRIT faulty
        await asyncio.sleep(period)


async def detect_speech(track):
    energy = 0.0
    while True:
        samples = (await track.recv()).data.view(np.int16)
        energy = 0.9 * energy + 0.1 * float(samples.std())


async def call():
    audio, video = RemoteTrack(), RemoteTrack()
    await asyncio.gather(
        receive(audio, 1920, 0.02),
        receive(video, 640 * 360 * 3 // 2, 1 / 15),  # CULPRIT faulty
        detect_speech(audio),
    )


asyncio.run(call())
