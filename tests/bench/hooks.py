"""The machine-wide hooks, which slow both twins: what they cost a load, and when they are attached."""
import contextlib
import os
import statistics
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from rig import BUILD, Command, Program, load

TRACEPOINTS = {"faults": "page_fault_user", "calls": "sys_exit"}
LOOK_S = 0.04
Looks = list[tuple[float, str]]


def costs_pct(command: Command, cycles: int) -> dict[str, float]:
    """Switches each hook on and off faster than the machine's speed drifts. The load has a twin's CPUs."""
    ratios: dict[str, list[float]] = {hook: [] for hook in TRACEPOINTS}
    cpus = sorted(os.sched_getaffinity(0))
    half = ",".join(map(str, cpus[:len(cpus) // 2]))
    with load("taskset", "-c", half, *command) as work, load(BUILD / "bench" / "shared_hooks") as switch:
        def ns_with(hook: str) -> float:
            switch.ask(hook)
            began = work.wait_for("ns ", time.monotonic())[0]
            return float(work.wait_for("ns ", began)[1].split()[1])

        for _ in range(cycles):
            faults, bare, calls = map(ns_with, ("faults", "none", "calls"))
            ratios["faults"].append(faults / bare)
            ratios["calls"].append(calls / bare)
    # No hook makes a load faster, so noise may count against us but never for us.
    return {hook: max(0, 100 * (statistics.median(values) - 1)) for hook, values in ratios.items()}


def describe_links(pid: int) -> str:
    text = ""
    for fd in os.listdir(f"/proc/{pid}/fd"):
        with contextlib.suppress(FileNotFoundError):
            if "link" in os.readlink(f"/proc/{pid}/fd/{fd}"):
                text += Path(f"/proc/{pid}/fdinfo/{fd}").read_text()
    return text


@contextlib.contextmanager
def looks_at(tool: Program) -> Iterator[Looks]:
    looks: Looks = []
    stop = threading.Event()

    def keep_looking() -> None:
        while not stop.wait(LOOK_S):
            looks.append((time.monotonic(), describe_links(tool.pid)))

    looker = threading.Thread(target=keep_looking)
    looker.start()
    try:
        yield looks
    finally:
        stop.set()
        looker.join()


def paid_pct(costs: dict[str, float], looks: Looks, until: float) -> float:
    """Each hook's cost, times the share of the time for which it was attached."""
    return sum(costs[hook] * statistics.mean(name in links for at, links in looks if at < until)
               for hook, name in TRACEPOINTS.items())
