"""ThreadPool.imap reads its input as fast as it can, whatever the workers manage, so decoded
images pile up in its task queue. The growth is in a thread that the program never started."""
import os
import time
from multiprocessing.pool import ThreadPool

MAX_IMAGES = 4000


def images():
    for _ in range(MAX_IMAGES):
        time.sleep(0.02)
        yield b"\1" * 250_000  # ALLOCATES


def classify(image):
    time.sleep(0.5)
    return image[0]


with ThreadPool(2) as pool:
    labels = pool.imap(classify, images())  # CULPRIT
    next(labels)
    print("ready", os.getpid(), flush=True)
    sum(labels)
