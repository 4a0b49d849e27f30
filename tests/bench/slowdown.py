"""How much the default settings slow each load, and a neighbour. docs/performance.md gives the method."""
import statistics
import sys
import tempfile
import time

import hooks
from loads import loads, pid_of
from rig import LOAD, Command, interval, load, ours, table
from twins import ratios, twins

BARE_S, FIRST_S, SETTLING_S, LATER_S, SPELL_S = 6, 60, 2, 20, 2
HOOK_CYCLES, NEIGHBOUR_CYCLES, NEIGHBOUR_S = 12, 200, 15
HEAD = ["load", "against its twin", "to the hooks", "stated", "our CPU, % of a core"]


def watch_load(name: str, command: Command) -> tuple[list[object], list[object]]:
    """A row for the first minute, and one for the time after it."""
    def losses(start: float, seconds: int) -> list[float]:
        return [100 * (ratio - 1) for ratio in ratios(work, twin, start, seconds // SPELL_S, SPELL_S)]

    def row(start: float, seconds: int) -> list[object]:
        accuracies = [report["accuracy"] for report in tool.reports(start, start + seconds)]
        return [name, interval(losses(start, seconds), bare),
                interval(prices.paid_pcts(looks, start, start + seconds)),
                *(f"{statistics.mean(accuracy[key] for accuracy in accuracies):.1f}"
                  for key in ("overhead_pct", "own_cpu_pct"))]

    with twins(command, command) as (work, twin):
        prices = hooks.Prices(work, twin)
        prices.sample(HOOK_CYCLES)
        bare = losses(time.monotonic(), BARE_S)
        with ours(pid_of(work), "--top", 1, 4) as (tool, live), hooks.looks_at(tool) as looks:
            time.sleep(FIRST_S + SETTLING_S + LATER_S)
        bare += losses(time.monotonic(), BARE_S)
        return row(live, FIRST_S), row(live + FIRST_S + SETTLING_S, LATER_S)


def budgeted(chosen: slice, only: str) -> None:
    """A load that fails, or Ctrl-C, still leaves the figures of the loads before it."""
    rows = []
    try:
        with tempfile.TemporaryDirectory() as scratch:
            for name, command in list(loads(scratch).items())[slice(None) if only else chosen]:
                if only in name:
                    rows.append(watch_load(name, command))
                    print(*rows[-1], file=sys.stderr)
    finally:
        table("Slowdown in percent, in the first minute", HEAD, [first for first, _ in rows])
        table("Slowdown in percent, after the first minute", HEAD, [later for _, later in rows])


def neighbours() -> None:
    """A process that is not watched, beside a quiet one whose probes are all attached."""
    rows = []
    for name, kind in (("fault", "faults"), ("make system calls", "syscalls")):
        with load(LOAD, "idle") as watched, load(LOAD, kind, 5) as work:
            prices = hooks.Prices(work)
            prices.sample(NEIGHBOUR_CYCLES)
            with ours(watched.pid, 5) as (tool, _), hooks.looks_at(tool) as looks:
                time.sleep(NEIGHBOUR_S)
        stated = statistics.mean(report["accuracy"]["neighbour_overhead_pct"] for report in tool.reports())
        always = [(1.0, " ".join(hooks.TRACEPOINTS.values()))]
        rows.append([name, interval(prices.paid_pcts(always)), interval(prices.paid_pcts(looks)),
                     f"{stated:.1f}"])
    table("What an unwatched neighbour loses to the hooks, in percent",
          ["it does nothing but", "while they are attached", "over a watch", "stated"], rows)
