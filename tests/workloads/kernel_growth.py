"""Grows in the kernel alone: kernel_growth.py pipes, or kernel_growth.py dentries FOLDER."""
import fcntl
import os
import sys
import time

print("ready", os.getpid(), flush=True)
for step in range(450):
    if sys.argv[1] == "pipes":
        _, end = os.pipe()
        fcntl.fcntl(end, fcntl.F_SETPIPE_SZ, 1 << 19)
        os.write(end, bytes(1 << 19))  # CULPRIT
    else:
        for number in range(2000):
            os.path.exists(f"{sys.argv[2]}/absent-{step}-{number}")
    time.sleep(0.2)
