"""Our own memory on targets whose stacks hardly ever repeat."""
import contextlib
import sys
import time

from rig import BUILD, CASES, Command, load, ours, table

MINUTES = (1, 2, 5, 10, 15, 20)


def measure() -> None:
    python: Command = [sys.executable, CASES / "varied_stacks.py"]
    watches: dict[str, tuple[Command, Command]] = {
        "varied_stacks.py": (python, []), "the same, --exact": (python, ["--exact"]),
        "a C tree walk, --exact": ([BUILD / "bench" / "stack_tree"], ["--exact"])}
    rows = []
    with contextlib.ExitStack() as running:
        tools = []
        for command, flags in watches.values():
            job = running.enter_context(load(*command))
            tools.append(running.enter_context(ours(job.pid, *flags))[0])
        job.ask("churn")
        began = time.monotonic()
        for minute in MINUTES:
            readings = []
            while time.monotonic() < began + 60 * minute:
                readings.append([tool.memory_mib() for tool in tools])
                time.sleep(2)
            rows.append([minute, *(f"{max(column):.0f}" for column in zip(*readings))])
            print(*rows[-1], file=sys.stderr)
    table("Our memory with BPF maps, MiB: the most since the row before", ["minute", *watches], rows)
