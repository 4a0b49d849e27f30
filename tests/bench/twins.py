"""Two copies of a load that trade CPUs many times a second, so that both meet the same noise."""
import contextlib
import os
import threading
from collections.abc import Iterator
from pathlib import Path

from rig import Command, Program

SWAP_S = 0.03


def threads_under(pid: int) -> list[int]:
    found = []
    for task in Path(f"/proc/{pid}/task").iterdir():
        found.append(int(task.name))
        for child in (task / "children").read_text().split():
            found += threads_under(int(child))
    return found


def keep_swapping(first: list[int], second: list[int], stop: threading.Event) -> None:
    cpus = sorted(os.sched_getaffinity(0))
    half = len(cpus) // 2
    sides = [(first, cpus[:half]), (second, cpus[half:2 * half])]
    while not stop.wait(SWAP_S):
        for threads, side in sides:
            for thread in threads:
                with contextlib.suppress(ProcessLookupError):
                    os.sched_setaffinity(thread, side)
        # Whoever moves first waits for the other to leave, so they take turns at that too.
        (a, a_side), (b, b_side) = sides
        sides = [(b, a_side), (a, b_side)]


@contextlib.contextmanager
def twins(command: Command, twin_command: Command) -> Iterator[tuple[Program, Program]]:
    with Program(*command) as first, Program(*twin_command) as second:
        first.wait_for("ns ")
        second.wait_for("ns ")
        stop = threading.Event()
        swapper = threading.Thread(target=keep_swapping,
                                   args=(threads_under(first.pid), threads_under(second.pid), stop))
        swapper.start()
        try:
            yield first, second
        finally:
            stop.set()
            swapper.join()


def ratios(work: Program, twin: Program, start: float, count: int = 1, spell_s: float = 1) -> list[float]:
    """How many times slower `work` is than its twin, in each of `count` spells from `start` on."""
    return [work.ns_between(at, at + spell_s) / twin.ns_between(at, at + spell_s)
            for at in (start + number * spell_s for number in range(count))]
