"""A process that grows, forks, execs and exits when told to, through a FIFO named after its pid."""
import mmap
import os
import signal
import sys

MIB = 1 << 20
folder, private, shared = sys.argv[1], [], []


def listen():
    path = f"{folder}/{os.getpid()}"
    if not os.path.exists(path):
        os.mkfifo(path)
    return open(path, "r+b", buffering=0)


def touched(block):
    for offset in range(0, len(block), mmap.PAGESIZE):
        block[offset] = 1
    return block


signal.signal(signal.SIGCHLD, signal.SIG_IGN)
orders = listen()
print("ready", os.getpid(), flush=True)
while True:
    order, size_mib = orders.readline().decode().split()
    if order == "grow":
        private.append(touched(mmap.mmap(-1, int(size_mib) * MIB, mmap.MAP_PRIVATE)))
    elif order == "share":
        shared.append(touched(mmap.mmap(-1, int(size_mib) * MIB)))
    elif order == "shrink":
        del private[:1]
    elif order == "write":
        list(map(touched, private[-1:] + shared))
    elif order == "fork":
        if os.fork():
            continue
        orders = listen()
    elif order == "exec":
        os.execv(sys.executable, [sys.executable, *sys.argv])
    elif order == "exit":
        os._exit(0)
    print("ready", os.getpid(), flush=True)
