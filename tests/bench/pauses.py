"""How long a large target's calls wait for us."""
import time
from pathlib import Path

from rig import BUILD, Program, load, ours, table

GIB, BARE_S, WATCHED_S = 16, 10, 40


def waits_ms(work: Program, start: float, seconds: int) -> list[float]:
    """The longest of each second."""
    time.sleep(seconds)
    return [float(text.split()[1]) for at, text in work.lines if at > start and text.startswith("longest_ms")]


def measure() -> None:
    available_kib = int(Path("/proc/meminfo").read_text().split("MemAvailable:")[1].split()[0])
    size_gib = min(GIB, available_kib * 3 // 4 >> 20)
    with load(BUILD / "bench" / "pauses", size_gib) as work:
        waits = {"bare": waits_ms(work, time.monotonic(), BARE_S)}
        start = time.monotonic()
        with ours(work.pid, 5):
            waits["watched, from attach"] = waits_ms(work, start, WATCHED_S)
    table(f"Waits of mmap and munmap in a process of {size_gib} GiB",
          ["it is", "seconds", "longest wait, ms", "seconds with one over 5 ms"],
          [[name, len(each), f"{max(each):.1f}", sum(ms > 5 for ms in each)] for name, each in waits.items()])
