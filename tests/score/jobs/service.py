"""The FastAPI application that web_server.py serves. SERVICE_MODE chooses its behaviour."""
import functools
import itertools
import os
import tempfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from fastapi import FastAPI, Request

MODE = os.environ["SERVICE_MODE"]
app, numbers = FastAPI(), itertools.count()
weights = np.random.default_rng(0).random((256, 64))
answers, failures, executors = {}, [], []


def embed(number):
    return np.random.default_rng(number).random((256, 256)) @ weights  # ALLOCATES cache


@functools.lru_cache(maxsize=4000)
def embed_cached(number):
    return embed(number)


def validate(number):
    embedding = embed(number)
    raise ValueError(f"a norm of {np.linalg.norm(embedding)} is too large")


@app.post("/predict")
async def predict(request: Request):
    body, number = await request.body(), next(numbers)
    if MODE == "cache":
        answers[number] = embed(number)  # CULPRIT cache
    elif MODE == "lru":
        embed_cached(number)
    elif MODE == "errors":
        try:
            validate(number)
        except ValueError as error:
            failures.append(error)  # CULPRIT errors
    elif MODE == "executors" and number % 4 == 0:
        executors.append(ThreadPoolExecutor(1))  # CULPRIT executors
        executors[-1].submit(embed, number).result()  # CULPRIT executors
    elif MODE in ("uploads", "deleted_uploads"):
        with tempfile.NamedTemporaryFile(dir=os.environ["SERVICE_FOLDER"], delete=MODE != "uploads") as file:
            file.write(body)  # CULPRIT uploads
    return {"score": float(embed(number).mean()), "size": len(body)}
