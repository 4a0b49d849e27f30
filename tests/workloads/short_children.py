"""Starts short processes without pause. A line on stdin is one more command, which is not waited for."""
import os
import select
import subprocess
import sys

print("ready", os.getpid(), flush=True)
while True:
    subprocess.run([sys.executable, "-c", "pass"], check=True)
    if select.select([sys.stdin], [], [], 0)[0]:
        child = subprocess.Popen(input().split(), stdin=subprocess.PIPE, stdout=subprocess.DEVNULL)
        child.stdin.write(b"steadily\n")
        child.stdin.flush()
        print("done", child.pid, flush=True)
