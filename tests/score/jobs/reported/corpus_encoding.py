"""Encodes the documents of a corpus in a pool's worker, and hands them in order to one shard writer."""
import itertools
import multiprocessing
import os
import signal
import sys
import time
import zlib

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np  # noqa: E402


def encode(document):
    time.sleep(0.025)
    return np.random.default_rng(document).integers(50_000, size=24_000, dtype=np.int32)


def write(tokens, checksum):
    time.sleep(0.07)
    return zlib.crc32(tokens, checksum)


if __name__ == "__main__":
    checksum = 0
    with multiprocessing.Pool(1) as pool:
        signal.signal(signal.SIGTERM, lambda *_: sys.exit())
        encoded = pool.imap(encode, itertools.count())  # CULPRIT faulty
        for tokens in encoded:
            checksum = write(tokens, checksum)
