"""What the `kernel` layer costs a load of system calls, and what bcc's memleak costs it."""
import argparse
import contextlib
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from hooks import looks_at
from rig import BUILD, HERE, LOAD, Program, interval, load, ours, spread, table, tracer

SPELL_S = 1
WAYS = {"ours, `--layers kernel`": ["--layers", "kernel"],
        "ours, with `--exact`: always attached": ["--layers", "kernel", "--exact"]}
PEER = "bcc's memleak"


def spells(work: Program, count: int) -> list[float]:
    return [work.ns_for(SPELL_S) for _ in range(count)]


@contextlib.contextmanager
def traced(work: Program, way: str, shares: list[float]) -> Iterator[None]:
    """Appends the share of the time for which the hooks were attached."""
    if way == PEER:
        with tracer(["stdbuf", "-oL", os.environ["PEER"], 3600], "Attaching to kernel"):
            yield
        shares.append(1)
        return
    with ours(work.pid, *WAYS[way], 3600) as (tool, _), looks_at(tool) as looks:
        yield
    shares.append(statistics.mean("kmem_cache_alloc" in links for _, links in looks))


def measure(rounds: int, with_peer: bool = False) -> None:
    """The hooks slow a twin too, so each traced spell is compared with bare ones before and after it."""
    ratios: dict[str, list[float]] = {way: [] for way in [*WAYS, *([PEER] if with_peer else [])]}
    shares: dict[str, list[float]] = {way: [] for way in ratios}
    with load(LOAD, "sockets") as work:
        for _ in range(rounds):
            for way, values in ratios.items():
                bare = spells(work, 3)
                with traced(work, way, shares[way]):
                    times = spells(work, 4 if way == PEER or "--exact" in WAYS[way] else 20)
                time.sleep(0.5)
                bare += spells(work, 3)
                values.append(statistics.mean(times) / statistics.mean(bare))
    table("Messages through a socket", ["traced by", "times slower", "each round", "time attached, %"],
          [[way, interval(values, form=".2f"), ", ".join(f"{value:.2f}" for value in values),
            spread([100 * share for share in shares[way]], ".0f")] for way, values in ratios.items()])


def measure_in_guest(rounds: int) -> None:
    """bcc's memleak can trace the kernel only for all processes, so it gets a machine of its own."""
    if not os.environ.get("PEER"):
        print("\nkernel-peer: skipped, since PEER does not name bcc's memleak")
        return
    checkout = HERE.parent.parent
    shares = [
        folder for folder in (BUILD, Path(os.environ["PEER"]).parent) if not folder.is_relative_to(checkout)
    ]
    subprocess.run([checkout / "scripts/vm-run.sh", "6.12", "env", f"MEMLEAK_BUILD={BUILD}",
                    f"PEER={os.environ['PEER']}", sys.executable, "-B", __file__, f"--rounds={rounds}"],
                   env={**os.environ, "VM_SHARE": ":".join(map(str, shares))}, check=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=1)
    subprocess.run(["mount", "-t", "tracefs", "tracefs", "/sys/kernel/tracing"], check=True)
    measure(parser.parse_args().rounds, with_peer=True)
