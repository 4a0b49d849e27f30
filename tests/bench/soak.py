"""Half an hour on a job that never rests, with a second copy of the tool watching the first."""
import time

from rig import TORCH_PYTHON, load, ours, table

MINUTES = 30
JOB = """
import collections, mmap, os, subprocess, threading, time, torch
torch.set_num_threads(1)
print("ready", os.getpid(), flush=True)
recent, kept = collections.deque(maxlen=200), []
for step in range(10 ** 9):
    recent.append(torch.ones(1000 + step % 50 * 1000))
    kept += [b"x" * 200_000] if step % 50 == 0 else []  # a leak, in few blocks: each costs us memory
    mmap.mmap(-1, 1 << 16).write(b"x")
    eval(compile("bytearray(200000)", "<generated>", "eval"))
    thread = threading.Thread(target=bytearray, args=(100000,))
    thread.start()
    thread.join()
    if step % 20 == 0:
        subprocess.run(["ls", "/"], stdout=subprocess.DEVNULL)
    if step % 100 == 0:
        if not os.fork():
            time.sleep(1)
            os._exit(0)
        os.wait()
    time.sleep(0.05)
"""


def measure() -> None:
    rows = []
    with load(TORCH_PYTHON, "-c", JOB) as job, ours(job.pid, "-T", 3) as (tool, live):
        time.sleep(60)
        with ours(tool.pid, "--by", "line", 60) as (watcher, _):
            for minute in range(5, MINUTES + 1, 5):
                time.sleep(live + 60 * minute - time.monotonic())
                rows.append([minute, f"{tool.memory_mib():.0f}", tool.descriptors()])
        last = watcher.report(watcher.lines[-2][0])
    table("Soak", ["minute", "our memory with BPF maps, MiB", "descriptors"], rows)
    print("\nThe tool on itself:", [finding["message"] for finding in last["findings"]] or "no finding")
    for stack in last["stacks"][:5]:
        print(stack["layer"], stack["bytes"], [frame["function"] for frame in stack["frames"][:8]])
