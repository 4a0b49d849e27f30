"""Simulates the spread of heat, and draws each step's field from an SQLite database that is in memory."""
import itertools
import os
import sqlite3
import time

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np  # noqa: E402

SIDE = 192


def store(step, field):
    with database:
        database.execute("INSERT INTO fields VALUES (?, ?)", (step, field.tobytes()))  # CULPRIT faulty


def draw(step):
    data, = database.execute("SELECT data FROM fields WHERE step = ?", (step,)).fetchone()
    return (255 * np.frombuffer(data, np.float32).reshape(SIDE, SIDE)).astype(np.uint8)


database = sqlite3.connect(":memory:")
database.execute("CREATE TABLE fields (step INTEGER PRIMARY KEY, data BLOB)")
heat = np.random.default_rng(0).random((SIDE, SIDE), dtype=np.float32)
for step in itertools.count():
    heat = sum(np.roll(heat, shift, axis) for shift in (-1, 1) for axis in (0, 1)) / 4
    store(step, heat)
    picture = draw(step)
    time.sleep(0.06)
