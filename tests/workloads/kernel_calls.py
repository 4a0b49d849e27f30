"""Makes the kernel allocate, as each line of its input says."""
import fcntl
import os
import socket
import sys
import time

pipes, data = [], bytes(1 << 20)


def fill_pipe(size):
    pipes.extend(os.pipe())
    fcntl.fcntl(pipes[-1], fcntl.F_SETPIPE_SZ, size)
    os.write(pipes[-1], memoryview(data)[:size])  # PIPES


def pass_messages(leaks):
    client, server = socket.socketpair()
    due = time.monotonic()
    while True:
        client.send(b"x" * 1000)
        server.recv(1000)
        if leaks and time.monotonic() > due:
            fill_pipe(1 << 19)
            due += 0.2


print("ready", os.getpid(), flush=True)
for line in map(str.strip, sys.stdin):
    if line == "fill pipes":
        for _ in range(128):
            fill_pipe(1 << 20)
    elif line == "close pipes":
        while pipes:
            os.close(pipes.pop())
    elif line == "look up absent files":
        for number in range(20000):
            os.path.exists(f"{os.path.dirname(__file__)}/absent-{os.getpid()}-{number}")  # DENTRIES
    else:
        pass_messages(leaks=line.endswith("leak"))
    print("done", flush=True)
