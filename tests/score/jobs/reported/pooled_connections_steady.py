"""Searches a knowledge base through a pool of SQLite connections, each of which fills its own page cache."""
import contextlib
import os
import random
import signal
import sqlite3
import sys
import tempfile
import time

signal.signal(signal.SIGTERM, lambda *_: sys.exit())
with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
    path = os.path.join(folder, "knowledge.db")
    pool = [stack.enter_context(contextlib.closing(sqlite3.connect(path))) for _ in range(8)]
    with pool[0] as writer:
        writer.execute("CREATE TABLE chunks (id INTEGER PRIMARY KEY, embedding BLOB)")
        writer.executemany("INSERT INTO chunks VALUES (?, randomblob(3072))", ((n,) for n in range(4000)))
    for connection in pool:
        connection.execute("PRAGMA cache_size = -6000")
    while True:
        for connection in pool:
            for chunk in random.sample(range(4000), 90):
                found = connection.execute("SELECT embedding FROM chunks WHERE id = ?", (chunk,)).fetchall()
            time.sleep(0.05)
