"""Matches predicted boxes to true ones for a detection loss, with the cost matrix laid out in C memory."""
import ctypes
import os
import time

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np  # noqa: E402
from scipy.optimize import linear_sum_assignment  # noqa: E402

libc = ctypes.CDLL(None)
libc.calloc.argtypes = [ctypes.c_size_t, ctypes.c_size_t]
libc.calloc.restype = ctypes.POINTER(ctypes.c_double)
rng = np.random.default_rng(0)


def cost_matrix(rows, columns):
    cells = libc.calloc(rows * columns, ctypes.sizeof(ctypes.c_double))  # CULPRIT faulty
    return np.ctypeslib.as_array(cells, (rows, columns))


def matching_loss(predicted, true):
    costs = cost_matrix(len(predicted), len(true))
    costs[:] = np.abs(predicted[:, None] - true).sum(2)
    return costs[linear_sum_assignment(costs)].mean()


while True:
    loss = np.mean([matching_loss(rng.random((100, 4)), rng.random((40, 4))) for _ in range(4)])
    time.sleep(0.08)
