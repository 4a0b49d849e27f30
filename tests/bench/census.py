"""What a census takes of time and memory, what the target loses, and what profilers inside it take."""
import json
import os
import subprocess
import time

from rig import ENVS, HERE, MIB, TOOL, Program, load, spread, table

PYTHON = ENVS / "ml/bin/python"
MANY_RECORDS = 2_500_000  # each is four objects
BARE_S = 3
RUNS: list[tuple[str, int, list[str]]] = [
    ("ours", 0, []), ("ours, with --verbose", 0, ["--verbose"]),
    ("ours, beside ten million more objects", MANY_RECORDS, [])]


def take(job: Program, options: list[str]) -> tuple[float, float, float, float, float]:
    """Objects, seconds, our MiB, the percent that is explained, and the target's slowdown in percent."""
    before_ns = job.ns_for(BARE_S)
    began = time.monotonic()
    command = [str(TOOL), "census", "--json", "-p", str(job.pid), *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as tool:
        assert tool.stdout
        census = json.load(tool.stdout)["census"][0]
        peak_kib = os.wait4(tool.pid, 0)[2].ru_maxrss
    ended = time.monotonic()
    during_ns, bare_ns = job.ns_between(began, ended), (before_ns + job.ns_for(BARE_S)) / 2
    return (census["objects"], ended - began, peak_kib / 1024,
            100 - 100 * census["unexplained_bytes"] / census["host_bytes"], 100 * (during_ns / bare_ns - 1))


def inside(name: str) -> list[object]:
    with load(PYTHON, HERE / "full_job.py", 0) as job:
        bare_ns, began = job.ns_for(BARE_S), time.monotonic()
        job.ask(name)
        seconds, added_bytes, seen_bytes = map(float, job.wait_for("done")[1].split()[1:])
        slowdown = 100 * (job.ns_between(began, began + seconds) / bare_ns - 1)
        return [f"{name}, inside it", "", f"{seconds:.1f}", f"{added_bytes / MIB:.0f}",
                f"{100 * seen_bytes / MIB / job.memory_mib():.0f}", f"{slowdown:.0f}"]


def measure(rounds: int) -> None:
    rows: list[list[object]] = []
    for name, records, options in RUNS:
        with load(PYTHON, HERE / "full_job.py", records) as job:
            objects, *figures = zip(*(take(job, options) for _ in range(rounds)))
        rows.append([name, f"{objects[0]:,}", *map(spread, figures)])
    table("A census of a 4 GiB PyTorch process",
          ["by", "objects", "seconds", "memory, MiB", "bytes sized, %", "target's slowdown, %"],
          [*rows, inside("guppy3"), inside("Pympler")])
