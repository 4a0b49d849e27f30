"""Growth that is easy to misjudge: verdict_traps.py NAME."""
import collections
import mmap
import os
import sys
import time

MIB = 1 << 20
LIMIT = 4000
kept = []


def ticks(pause_s=0.05):
    print("ready", os.getpid(), flush=True)
    for tick in range(LIMIT):
        yield tick
        time.sleep(pause_s)


def forking():
    """Each fork halves the parent's share of its pages, and each exit gives it back."""
    ballast = b"\1" * (100 * MIB)
    for tick in ticks():
        kept.append(b"\1" * 200_000)  # FORKING
        if tick % 50 == 0 and os.fork() == 0:
            time.sleep(1.2)
            os._exit(ballast[0])
        if tick % 50 == 49:
            os.wait()


def temporaries():
    """One line, and one stack, makes both the leak and temporaries that dwarf it."""
    for tick in ticks():
        sizes = [200_000, 100 * MIB] if tick % 20 == 0 else [200_000]
        blocks = [b"\1" * size for size in sizes]  # TEMPORARIES
        kept.append(blocks[0])
        if len(blocks) > 1:
            time.sleep(0.6)
        del blocks


def reuse():
    """The scratch buffer touches each page first, and the leak then moves in."""
    for _ in ticks():
        scratch = b"\1" * 100_000  # SCRATCH
        del scratch
        kept.append(b"\2" * 90_000)  # REUSE


def faulting():
    """So many faults that most go unseen. The leak is a mapping, which no allocator knows."""
    for _ in ticks(0):
        for size in [8 * MIB] * 4:
            with mmap.mmap(-1, size, mmap.MAP_PRIVATE) as scratch:
                scratch.madvise(mmap.MADV_NOHUGEPAGE)
                scratch[::4096] = bytes(size // 4096)
        kept.append(mmap.mmap(-1, 200_000, mmap.MAP_PRIVATE))  # FAULTING
        kept[-1].write(bytes(200_000))  # FAULTING


def turnover():
    """A full cache replaces entries from before attach, one by one."""
    cache = collections.deque((b"\1" * 200_000 for _ in range(500)), maxlen=500)
    for _ in ticks():
        cache.append(b"\2" * 200_000)


def burst():
    """Fills a cache once told to, and then leaves it alone."""
    print("ready", os.getpid(), flush=True)
    sys.stdin.readline()
    kept.extend(b"\1" * MIB for _ in range(80))  # BURST
    sys.stdin.readline()


def worker_threads():
    """OpenMP's threads touch most of each result, while the main thread waits elsewhere."""
    import threading
    import torch

    def fill():
        torch.set_num_threads(4)
        torch.ones(MIB)
        print("ready", os.getpid(), flush=True)
        for _ in sys.stdin:
            kept.append(torch.ones(32 * MIB))  # PARALLEL
            print("done", flush=True)

    thread = threading.Thread(target=fill)
    thread.start()
    thread.join()


globals()[sys.argv[1]]()
