"""Takes twice the memory under NumPy 2, where a float32 array times a float64 scalar gives float64."""
import os
import time

import numpy

scale = 1 / numpy.sqrt(255)
images = [numpy.ones((1024, 1024), numpy.float32) * scale for _ in range(100)]
print("ready", os.getpid(), flush=True)
time.sleep(600)
