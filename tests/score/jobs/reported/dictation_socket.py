"""Transcribes dictation from a web socket, and keeps the audio in case the final decoding fails."""
import asyncio
import os
import socket

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import aiohttp  # noqa: E402
import numpy as np  # noqa: E402
from aiohttp import web  # noqa: E402


def recognize(sound):
    return "word" if np.frombuffer(sound, np.int16).std() > 100 else ""


async def dictate(request):
    channel = web.WebSocketResponse()
    await channel.prepare(request)
    recording = bytearray()
    heard = False
    async for message in channel:
        recording.extend(message.data)  # CULPRIT faulty
        text = recognize(message.data)
        heard = heard or bool(text)
        await channel.send_str(text)
    if not heard:
        recognize(recording)
    return channel


async def main():
    app = web.Application()
    app.router.add_get("/dictate", dictate)
    runner = web.AppRunner(app)
    await runner.setup()
    listener = socket.create_server(("127.0.0.1", 0))
    await web.SockSite(runner, listener).start()
    rng = np.random.default_rng(0)
    async with aiohttp.ClientSession() as session:
        async with session.ws_connect(f"http://127.0.0.1:{listener.getsockname()[1]}/dictate") as microphone:
            while True:
                await microphone.send_bytes(rng.integers(-900, 900, 32_000, dtype=np.int16).tobytes())
                await microphone.receive_str()
                await asyncio.sleep(0.05)


asyncio.run(main())
