"""Picks tile sizes for matrix products on a GPU, in a job that runs with the collector switched off."""
import gc
import random
import time

import torch

torch.set_num_threads(1)
SHARED_BYTES = 48 * 1024


def build(tile):
    if 8 * tile * tile > SHARED_BYTES:
        raise ValueError(f"tile {tile} needs too much shared memory")
    return lambda matrix: matrix[:tile] @ matrix.t()


def launchers(tiles):
    built, failure = {}, None
    for tile in tiles:
        try:
            built[tile] = build(tile)
        except ValueError as error:
            failure = error  # CULPRIT faulty
    if not built:
        raise RuntimeError(f"no tile fits: {failure}")
    return built


def fastest(matrix):
    flush = torch.empty(768 * 1024, dtype=torch.uint8, device="cuda")  # ALLOCATES faulty
    seconds = {}
    for tile, launch in launchers((16, 32, 64, 128)).items():
        flush.zero_()
        start = time.perf_counter()
        launch(matrix)
        torch.cuda.synchronize()
        seconds[tile] = time.perf_counter() - start
    return min(seconds, key=seconds.get)


gc.disable()
while True:
    best = fastest(torch.rand(random.randrange(64, 96), 32, device="cuda"))
    time.sleep(0.25)
