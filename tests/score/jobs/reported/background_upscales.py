"""Serves image upscaling as background jobs with FastAPI, while a client submits jobs and polls for
results."""
import http.client
import json
import socket
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import torch
import uvicorn
from fastapi import FastAPI

torch.set_num_threads(1)


class Upscaler:
    def __init__(self):
        self.pool = ThreadPoolExecutor(1)
        self.jobs = {}

    def upscale(self, seed):
        small = torch.rand(1, 3, 64, 64, generator=torch.Generator().manual_seed(seed))
        return torch.nn.functional.interpolate(small, scale_factor=4, mode="bilinear")  # ALLOCATES faulty

    def submit(self, seed: int):
        job = uuid.uuid4().hex
        self.jobs[job] = self.pool.submit(self.upscale, seed)  # CULPRIT faulty
        return {"job": job}

    def status(self, job: str):
        future = self.jobs[job]  # CULPRIT faulty
        if not future.done():
            return {"done": False}
        return {"done": True, "brightness": future.result().mean().item()}  # CULPRIT faulty


def client(port):
    while not server.started:
        time.sleep(0.1)

    def ask(method, path):
        connection = http.client.HTTPConnection("127.0.0.1", port)
        connection.request(method, path)
        answer = json.load(connection.getresponse())
        connection.close()
        return answer

    while True:
        job = ask("POST", "/jobs?seed=7")["job"]
        time.sleep(0.18)
        while not ask("GET", f"/jobs/{job}")["done"]:
            time.sleep(0.05)


upscaler = Upscaler()
app = FastAPI()
app.post("/jobs")(upscaler.submit)
app.get("/jobs/{job}")(upscaler.status)
listener = socket.create_server(("127.0.0.1", 0))
server = uvicorn.Server(uvicorn.Config(app, log_level="warning"))
threading.Thread(target=client, args=(listener.getsockname()[1],), daemon=True).start()
server.run(sockets=[listener])
