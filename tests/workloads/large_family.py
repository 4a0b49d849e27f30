"""Holds 600 MiB, of which 200 are shared memory. At a line on stdin, forks a worker that copies 100 MiB."""
import mmap
import os
import signal

MIB = 1 << 20
private, shared = bytearray(b"x") * (400 * MIB), mmap.mmap(-1, 200 * MIB)
shared[::4096] = bytes(len(shared) // 4096)
print("ready", os.getpid(), flush=True)
input()
if not os.fork():
    private[::4 * 4096] = bytes(len(private) // (4 * 4096))
    sum(shared[:100 * MIB:4096])
    print("done", os.getpid(), flush=True)
signal.pause()
