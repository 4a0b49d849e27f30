"""Copies camera frames into a detector's C image structure through ctypes and finds the brightest cell."""
import ctypes
import os
import time

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np  # noqa: E402

libc = ctypes.CDLL(None)
libc.calloc.restype = ctypes.POINTER(ctypes.c_float)
libc.calloc.argtypes = ctypes.c_size_t, ctypes.c_size_t
rng = np.random.default_rng(0)


class Image(ctypes.Structure):
    _fields_ = [("side", ctypes.c_int), ("channels", ctypes.c_int), ("data", ctypes.POINTER(ctypes.c_float))]


def make_image(side, channels):
    return Image(side, channels, libc.calloc(side * side * channels, 4))  # ALLOCATES faulty  # CULPRIT faulty


def planes(image):
    return np.ctypeslib.as_array(image.data, (image.channels, image.side, image.side))


def run_network(image):
    cells = planes(image).reshape(image.channels, 13, 16, 13, 16).mean((0, 2, 4))
    return divmod(int(cells.argmax()), 13)


def detect(frame):
    image = make_image(208, 3)  # CULPRIT faulty
    planes(image)[:] = frame.transpose(2, 0, 1) / 255
    return run_network(image)  # CULPRIT faulty


while True:
    row, column = detect(rng.integers(256, size=(208, 208, 3), dtype=np.uint8))
    time.sleep(0.1)
