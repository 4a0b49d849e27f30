"""Reads passage vectors from a Parquet file batch by batch, pass after pass, to feed a search benchmark."""
import os
import tempfile
import time

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np  # noqa: E402
import pyarrow as pa  # noqa: E402
import pyarrow.parquet as pq  # noqa: E402

pa.set_cpu_count(1)
rng = np.random.default_rng(0)
schema = pa.schema([("id", pa.int64()), ("vector", pa.list_(pa.float32(), 96))])


def passages(file):
    yield from pq.ParquetFile(file, pre_buffer=False).iter_batches(batch_size=1000, use_threads=False)


with tempfile.TemporaryFile() as stored:
    with pq.ParquetWriter(stored, schema, use_dictionary=False) as writer:
        for start in range(0, 40_000, 5000):
            vectors = pa.FixedSizeListArray.from_arrays(rng.random(5000 * 96, dtype=np.float32), 96)
            writer.write_table(pa.table([np.arange(start, start + 5000), vectors], schema=schema))
    query = rng.random(96, dtype=np.float32)
    while True:
        for batch in passages(stored):
            nearest = (batch["vector"].flatten().to_numpy().reshape(-1, 96) @ query).argmax()
            time.sleep(0.04)
