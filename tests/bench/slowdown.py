"""How much each tool slows each load. Every figure is against bare runs just before and after it."""
import collections
import os
import shutil
import statistics
import sys
import tempfile
import time

from rig import BUILD, CASES, CONDA_TORCH, HERE, LOAD, TORCH_PYTHON, Command, Program
from rig import baseline, load, ours, peer, spread, table

BARE_S, BUDGETED_S, HEAVY_S = 2, 4, 1
BUDGETS: dict[str, list[str]] = {"default": [], "1% budget": ["--max-overhead", "1"]}
Results = dict[str, list[float]]


def loads(scratch: str, wrapper: Command = ()) -> dict[str, Command]:
    training = [*wrapper, TORCH_PYTHON, CASES / "steady_training.py"]
    return {
        "training, mlp": [*training, "mlp"],
        "training, transformer": [*training, "transformer"],
        "hot_churn.c": [*wrapper, BUILD / "bench" / "hot_churn"],
        "8 threads allocating": [*wrapper, LOAD, "threads"],
        "page faults": [*wrapper, LOAD, "faults"],
        "redis": [sys.executable, HERE / "redis_load.py", scratch, *wrapper],
    }


def pid_of(work: Program) -> int:
    return int(work.wait_for("ready")[1].split()[1])


def budgeted_round(work: Program, results: Results) -> None:
    before = work.ns_for(BARE_S)
    for name, flags in BUDGETS.items():
        with ours(pid_of(work), *flags, 3600) as (tool, live):
            cpu_s = tool.cpu_s()
            whole, first = work.ns_between(live, live + BUDGETED_S), work.ns_between(live, live + 1)
            results[f"{name} cpu"].append(100 * (tool.cpu_s() - cpu_s) / (time.monotonic() - live))
        after = work.ns_for(BARE_S)
        bare = (before + after) / 2
        results[name].append(100 * (whole / bare - 1))
        results[f"{name} first"].append(100 * (first / bare - 1))
        results[f"{name} stated"].append(tool.report()["accuracy"]["overhead_pct"])
        results["noise"].append(100 * (after / before - 1))
        results["bare"].append(after)
        before = after


def heavy_round(work: Program, results: Results) -> None:
    bare = work.ns_for(BARE_S)
    with ours(pid_of(work), "--exact", 3600):
        results["exact"].append(work.ns_for(HEAVY_S) / bare)
    with baseline(pid_of(work)):
        results["bpftrace"].append(work.ns_for(HEAVY_S) / bare)
    if os.environ.get("PEER"):
        with peer(pid_of(work)):
            results["bcc"].append(work.ns_for(HEAVY_S) / bare)


def restarted(name: str, scratch: str, results: Results) -> None:
    """heaptrack and memray are measured as they are mostly used: from the start of the program."""
    commands = {}
    if shutil.which("heaptrack"):
        commands["heaptrack"] = loads(scratch, ["heaptrack", "-o", f"{scratch}/heaptrack"])[name]
    if name.startswith("training") and CONDA_TORCH.exists():
        python, *script = loads(scratch)[name]
        commands["memray"] = [python, "-m", "memray", "run", "-qf", "--native", "-o", f"{scratch}/m", *script]
    for tool, command in commands.items():
        with load(*command) as work:
            results[tool].append(work.ns_for(BARE_S) / statistics.median(results["bare"]))


def measure(rounds: int, only: str, with_peers: bool) -> None:
    everything: dict[str, Results] = {}
    with tempfile.TemporaryDirectory() as scratch:
        for name, command in loads(scratch).items():
            if only not in name:
                continue
            results = everything[name] = collections.defaultdict(list)
            with load(*command) as work:
                for number in range(rounds):
                    budgeted_round(work, results)
                    if with_peers and number % 3 == 0:
                        heavy_round(work, results)
            if with_peers:
                restarted(name, scratch, results)

    for budget in BUDGETS:
        table(f"Slowdown in percent, {budget}",
              ["load", "measured", "first second", "stated", "our CPU, % of a core", "bare against bare"],
              [[name, *(spread(results[key]) for key in
                        (budget, f"{budget} first", f"{budget} stated", f"{budget} cpu", "noise"))]
               for name, results in everything.items()])
    if with_peers:
        tools = ["exact", "bpftrace", "bcc", "heaptrack", "memray"]
        table("Times slower, with every allocation traced", ["load", "ours, --exact", *tools[1:]],
              [[name, *(spread(results[tool], ".2f") if results[tool] else "not run" for tool in tools)]
               for name, results in everything.items()])


def neighbours(rounds: int) -> None:
    """A process that is not watched, beside a quiet one whose probes are all attached."""
    rows = []
    for name, kind in (("allocate", "pair"), ("fault", "faults"), ("make system calls", "syscalls")):
        losses, added_ns = [], []
        with load(LOAD, "idle") as watched, load(LOAD, kind) as work:
            before = work.ns_for(1)
            for _ in range(rounds):
                with ours(watched.pid, 3600):
                    during = work.ns_for(1.5)
                after = work.ns_for(1.5)
                losses.append(100 * (2 * during / (before + after) - 1))
                added_ns.append(during - (before + after) / 2)
                before = after
        rows.append([name, spread(losses), spread(added_ns)])
    table("An unwatched neighbour", ["it does nothing but", "slowdown, %", "ns added to each"], rows)
