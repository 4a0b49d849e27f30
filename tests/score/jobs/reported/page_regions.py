"""Detects regions on document pages, staging each batch's proposals in an in-memory SQLite database."""
import itertools
import os
import sqlite3
import time

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np  # noqa: E402

rng = np.random.default_rng(0)
store = sqlite3.connect(":memory:")
store.execute("CREATE TABLE proposals (batch INTEGER, pixels BLOB)")
store.execute("CREATE INDEX by_batch ON proposals (batch)")


def ingest(batch):
    rows = [(batch, rng.bytes(128 * 128)) for _ in range(20)]
    store.executemany("INSERT INTO proposals VALUES (?, ?)", rows)  # CULPRIT faulty
    store.commit()


def infer(batch):
    rows = store.execute("SELECT pixels FROM proposals WHERE batch = ?", (batch,))
    return ["table" if np.frombuffer(pixels, np.uint8).mean() > 127.5 else "text" for pixels, in rows]


for batch in itertools.count():
    ingest(batch)
    kinds = infer(batch)
    time.sleep(0.2)
