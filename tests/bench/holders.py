#!/usr/bin/env python3
"""What the search for holders costs: our CPU per scan, the delay of reports, the target's slowdown.

Run it as root on an idle machine. It takes about four minutes."""
from __future__ import annotations

import argparse
import json
import re
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Iterator

INTERVAL_S = 0.5
WATCH_S = 25.0
OBJECTS_PER_RECORD = 4
SCAN = re.compile(r"holder scan of pid \d+: (\d+) objects, \d+ containers, ([\d.]+) s of CPU(.*)")

# Multiplies matrices, leaks 5 MiB/s into a list, and answers each line of input with its step count.
TARGET = """
import sys, threading, time
import torch

torch.set_num_threads(1)


class Record:
    def __init__(self, number):
        self.name, self.score, self.span = f"record {number}", number / 2, (number % 7, None)


def answer():
    for _ in sys.stdin:
        print(steps, flush=True)


shards = [[Record(number) for number in range(1000)] for _ in range(int(sys.argv[1]) // 1000)]
matrix, kept, steps, due = torch.ones(256, 256), [], 0, time.monotonic()
threading.Thread(target=answer, daemon=True).start()
while True:
    matrix @ matrix
    steps += 1
    if time.monotonic() > due:
        kept.append(b"x" * (256 << 10) + bytes(steps % 8 + 1))
        due = time.monotonic() + 0.05
"""


@dataclass
class Run:
    steps_per_s: float = 0.0
    longest_gap_s: float = 0.0
    named_after_s: float | None = None
    scans: list[tuple[int, float]] = field(default_factory=list)


@contextmanager
def running(command: list[str], stderr: int | None = None) -> Iterator[subprocess.Popen[str]]:
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=stderr,
                          text=True) as process:
        try:
            yield process
        finally:
            process.send_signal(signal.SIGTERM)
            process.communicate()


def steps_of(target: subprocess.Popen[str]) -> int:
    assert target.stdin and target.stdout
    print(file=target.stdin, flush=True)
    return int(target.stdout.readline())


def follow_reports(tool: subprocess.Popen[str], target: subprocess.Popen[str]) -> Run:
    assert tool.stdout
    run = Run()
    if not tool.stdout.readline():
        sys.exit("the tool printed no report; run this as root, after make")
    first_steps, start = steps_of(target), time.monotonic()
    last = start
    while last - start < WATCH_S:
        report = json.loads(tool.stdout.readline())
        now = time.monotonic()
        run.longest_gap_s, last = max(run.longest_gap_s, now - last), now
        if run.named_after_s is None and report["holders"]:
            run.named_after_s = report["elapsed_s"]
    run.steps_per_s = (steps_of(target) - first_steps) / (time.monotonic() - start)
    return run


def measure(arguments: argparse.Namespace, records: int, *flags: str) -> Run:
    with running([arguments.python, "-c", TARGET, str(records)]) as target, \
            tempfile.TemporaryFile("w+") as log:
        steps_of(target)
        with running([str(arguments.tool), "-p", str(target.pid), "--json", "--verbose", *flags,
                      str(INTERVAL_S)], log.fileno()) as tool:
            run = follow_reports(tool, target)
        log.seek(0)
        run.scans = [(int(objects), float(cpu_s)) for objects, cpu_s, cut in SCAN.findall(log.read())
                     if not cut]
    return run


def summarise_scans(label: str, runs: list[Run]) -> tuple[float, float]:
    scans = [scan for run in runs for scan in run.scans]
    if not scans:
        sys.exit(f"{label}: no whole scan within {WATCH_S:.0f} s")
    objects, cpu_s = (statistics.median(column) for column in zip(*scans))
    named = ", ".join("never" if run.named_after_s is None else f"{run.named_after_s:.1f} s" for run in runs)
    print(f"{label}: {objects:,.0f} objects, {cpu_s:.3f} s of CPU a scan (median of {len(scans)}); "
          f"holder named after {named}")
    return objects, cpu_s


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tool", type=Path, default=Path(__file__).parents[2] / "build/memleak-gpu")
    parser.add_argument("--python", default="/usr/bin/python3", help="one that has PyTorch")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()

    pairs = [(measure(arguments, 0), measure(arguments, 0, "--no-holders")) for _ in range(arguments.rounds)]
    objects, cpu_s = summarise_scans("PyTorch imported", [searched for searched, _ in pairs])
    large = measure(arguments, int(objects * 9 / OBJECTS_PER_RECORD))
    more_objects, more_cpu_s = summarise_scans("ten times the objects", [large])
    print(f"scaling: {more_objects / objects:.1f}x the objects take {more_cpu_s / cpu_s:.1f}x the CPU")
    print(f"longest gap between reports, at an interval of {INTERVAL_S} s: "
          f"{max(searched.longest_gap_s for searched, _ in pairs):.2f} s with the search, "
          f"{large.longest_gap_s:.2f} s with ten times the objects, "
          f"{max(plain.longest_gap_s for _, plain in pairs):.2f} s under --no-holders")
    slowdowns = sorted(100 * (plain.steps_per_s / searched.steps_per_s - 1) for searched, plain in pairs)
    print(f"target's slowdown against --no-holders: {statistics.median(slowdowns):+.1f}% "
          f"({slowdowns[0]:+.1f}% to {slowdowns[-1]:+.1f}%)")


if __name__ == "__main__":
    main()
