"""The machine-wide hooks, which slow both twins: what they cost a load, and when they are attached."""
import contextlib
import math
import os
import random
import statistics
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from rig import BUILD, Program, load

TRACEPOINTS = {"faults": "page_fault_user", "calls": "sys_exit"}
LOOK_S = 0.1
Looks = list[tuple[float, str]]


class Prices:
    """What each hook costs a load, from switching it faster than the machine's speed drifts."""

    def __init__(self, *copies: Program) -> None:
        self.copies = copies
        self.ratios: dict[str, list[float]] = {hook: [] for hook in TRACEPOINTS}
        self.random = random.Random(1)

    def _ns_with(self, switch: Program, hook: str) -> float:
        switch.ask(hook)
        asked = time.monotonic()
        return statistics.geometric_mean(
            float(copy.wait_for("ns ", copy.wait_for("ns ", asked)[0])[1].split()[1]) for copy in self.copies)

    def sample(self, cycles: int) -> None:
        """The order is shuffled, or noise that has a period could fall on the same hook each time."""
        with load(BUILD / "bench" / "shared_hooks") as switch:
            for _ in range(cycles):
                first, last = self.random.sample(list(TRACEPOINTS), 2)
                ns = {hook: self._ns_with(switch, hook) for hook in (first, "none", last)}
                for hook, ratios in self.ratios.items():
                    ratios.append(ns[hook] / ns["none"])
            switch.ask("none")

    def paid_pcts(self, looks: Looks, start: float = 0, end: float = math.inf) -> list[float]:
        """By each cycle's prices: what the hooks cost, for the share of the time that they were attached."""
        shares = [statistics.mean(name in links for at, links in looks if start < at < end)
                  for name in TRACEPOINTS.values()]
        return [sum(100 * (ratio - 1) * share for ratio, share in zip(cycle, shares))
                for cycle in zip(*self.ratios.values())]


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
