"""Shards of varying size pass through Parquet and pandas: pandas_etl.py MODE."""
import collections
import sys
import tempfile
import time

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

MODE = sys.argv[1]
pa.set_cpu_count(1)
random = np.random.default_rng(0)
frames, tables, summaries, window, everything = [], [], {}, collections.deque(maxlen=500), pd.DataFrame()


class Report:
    def __init__(self, frame):
        self.frame, self.sections = frame, [{"report": self, "row": [row]} for row in range(400)]


def read(path):
    table = pq.read_table(path)  # ALLOCATES kept_tables
    frame = table.to_pandas()  # ALLOCATES kept_frames
    frame["length"] = frame["text"].str.lower().str.len()
    frame["mean"] = frame.groupby("user")["x"].transform("mean")
    return table, frame


with tempfile.TemporaryDirectory() as folder:
    for shard in range(7):
        rows = int(random.integers(5_000, 20_000))
        text = [f"Sample {k} alpha beta" for k in random.integers(0, 10**9, rows)]
        pq.write_table(pa.table({"user": random.integers(0, 500, rows), "x": random.random(rows),
                                 "text": text}),
                       f"{folder}/{shard}.parquet")
    for step in range(1500):
        table, frame = read(f"{folder}/{step % 7}.parquet")
        summaries[step] = float(frame["mean"].max())
        if MODE == "kept_frames":
            frames.append(frame)  # CULPRIT kept_frames
        elif MODE == "kept_tables":
            tables.append(table)  # CULPRIT kept_tables
        elif MODE == "concat":
            everything = pd.concat([everything, frame[["user", "x"]]])  # CULPRIT concat
        elif MODE == "window":
            window.append(frame)
        elif MODE == "young_cycles":
            Report(frame)
        time.sleep(0.15)
