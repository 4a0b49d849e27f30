"""Exact heap reports, compared line by line with what a workload says that it keeps."""
import collections
import re
import shutil
from pathlib import Path

import pytest

from support.harness import WORKLOADS, compiled, held_at, stacks

ON_DEMAND = WORKLOADS / "on_demand.c"
EXACT = ("--exact", "--layers", "heap", "-o", 0, "-T", 1000)
# What one `leak` step of a workload adds: bytes and blocks.
ONE_LEAK = (100_000, 100)


def program(name):
    return shutil.which(name) or pytest.skip(f"needs {name}")


def watch_exactly(lab, target, *arguments):
    return lab.watch(target, *EXACT, *arguments, interval_s=0.2)


def start_on_demand(lab, *arguments, **options):
    """The workload, and the tool attached to it."""
    target = lab.start(compiled(ON_DEMAND), **options)
    return target, watch_exactly(lab, target, *arguments)


def leaked(report, pid=None, source=ON_DEMAND):
    chosen = [stack for stack in report["stacks"] if pid in (None, stack["pid"])]
    return held_at({"stacks": chosen}, "heap", source, "LEAKS")


def pids(report):
    return {process["pid"] for process in report["processes"]}


def number(done_line):
    return int(done_line.split()[1])


def functions(stack):
    return [frame["function"] for frame in stack["frames"]]


def sum_by_line(blocks, source):
    """Adds up (frames, bytes, count) by the innermost line of `source`."""
    sums = collections.defaultdict(lambda: (0, 0))
    text = source.read_text().splitlines()
    for frames, size, count in blocks:
        line = next((line for file, line in frames if Path(file or "").name == source.name), None)
        if line and "RUNTIME" not in text[line - 1]:
            sums[line] = (sums[line][0] + size, sums[line][1] + count)
    return dict(sums)


def held_by_line(report, source):
    return sum_by_line((([(frame["file"], frame["line"]) for frame in stack["frames"]], stack["bytes"],
                         stack["count"]) for stack in stacks(report, "heap")), source)


def kept_by_line(source, rounds):
    marks = (re.search(r"KEEPS (\d+)", text) for text in source.read_text().splitlines())
    return {line: (int(mark[1]) * rounds, rounds) for line, mark in enumerate(marks, 1) if mark}


def fresh_report(watcher):
    """A report that was begun after this call."""
    for _ in range(watcher.lines.qsize() + 1):
        watcher.report()
    return watcher.report()


def await_probes(watcher, pid):
    """After a fork or an exec: a report gives the gap once the new probes are live."""
    watcher.until(lambda report: any(process["pid"] == pid and process.get("attach_gap_s")
                                     for process in report["processes"]))
