"""Makes a thumbnail of each video from its first frames, which a decoder process writes to a pipe."""
import itertools
import os
import subprocess
import sys
import time

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np  # noqa: E402

HEIGHT, WIDTH = 240, 320
DECODER = """
import os, signal, sys
signal.signal(signal.SIGPIPE, signal.SIG_DFL)
pictures = [os.urandom(int(sys.argv[1])) for _ in range(4)]
for number in range(9000):
    sys.stdout.buffer.write(pictures[number % 4])
"""


class VideoReader:
    def __init__(self):
        command = [sys.executable, "-S", "-c", DECODER, str(HEIGHT * WIDTH * 3)]
        self.decoder = subprocess.Popen(command, stdout=subprocess.PIPE)  # CULPRIT faulty

    def read(self):
        data = self.decoder.stdout.read(HEIGHT * WIDTH * 3)
        return np.frombuffer(data, np.uint8).reshape(HEIGHT, WIDTH, 3)


def thumbnail():
    reader = VideoReader()
    return np.mean([reader.read()[::8, ::8] for _ in range(5)], axis=0)


for video in itertools.count():
    brightness = thumbnail().mean()
    time.sleep(1)
