"""Serves completions with FastAPI to a client whose prompts are sometimes longer than the context."""
import asyncio
import http.client
import random
import socket
import threading
import time
import uuid

import uvicorn
from fastapi import FastAPI, HTTPException, Request

CONTEXT = 100_000
app = FastAPI()


class Frontend:
    def __init__(self):
        self.states = {}

    async def generate(self, prompt):
        key = uuid.uuid4().hex
        self.states[key] = {"prompt": prompt, "arrived": time.time()}  # CULPRIT faulty
        if len(prompt) > CONTEXT:
            raise HTTPException(400, "the prompt is longer than the context")
        await asyncio.sleep(0.01)
        return self.finish(key)

    def finish(self, key):
        state = self.states.pop(key)
        return {"text": state["prompt"][-20:], "seconds": time.time() - state["arrived"]}


frontend = Frontend()


@app.post("/generate")
async def generate(request: Request):
    prompt = (await request.body()).decode()  # ALLOCATES faulty
    return await frontend.generate(prompt)


def client(port):
    while True:
        connection = http.client.HTTPConnection("127.0.0.1", port)
        connection.request("POST", "/generate", b"some words " * random.choice((200, 3000, 30_000)))
        connection.getresponse().read()
        connection.close()
        time.sleep(0.04)


listener = socket.create_server(("127.0.0.1", 0))
threading.Thread(target=client, args=(listener.getsockname()[1],), daemon=True).start()
uvicorn.Server(uvicorn.Config(app, log_level="error")).run([listener])
