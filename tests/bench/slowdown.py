"""How much each tool slows each load. docs/performance.md gives the method."""
import collections
import os
import shutil
import statistics
import sys
import tempfile
import time

import hooks
from rig import BUILD, CASES, CONDA_TORCH, CUDA_TORCH, HERE, LOAD, TORCH_PYTHON, Command, Program
from rig import allocator_of, baseline, load, on_null_cuda, ours, peer, spread, table
from twins import twins

BARE_S, BUDGETED_S, HEAVY_S, NEIGHBOUR_S = 2, 4, 1, 2.5
BUDGETS: dict[str, list[str]] = {"default": [], "1% budget": ["--max-overhead", "1"]}
BESIDE_A_HOG = 'exec 3<&0; "$@" <&3 & while :; do :; done'
HOOK_CYCLES = 12
Results = dict[str, list[float]]
Watches = dict[str, list[tuple[float, hooks.Looks]]]


def loads(scratch: str, wrapper: Command = ()) -> dict[str, Command]:
    training = [*wrapper, TORCH_PYTHON, CASES / "steady_training.py"]
    on_gpu = [*on_null_cuda(scratch, wrapper), CASES / "cuda_training.py", "healthy", 0.1]
    return {
        **({"GPU training, on test doubles": on_gpu} if CUDA_TORCH.exists() else {}),
        "training, mlp": [*training, "mlp", 0.1],
        "training, transformer": [*training, "transformer", 0.1],
        "mixed work": [*wrapper, LOAD, "mixed"],
        "mixed work, on half a CPU": ["sh", "-c", BESIDE_A_HOG, "sh", LOAD, "mixed"],
        "hot_churn.c": [*wrapper, BUILD / "bench" / "hot_churn"],
        "8 threads allocating": [*wrapper, LOAD, "threads"],
        "page faults": [*wrapper, LOAD, "faults"],
        "system calls": [*wrapper, LOAD, "syscalls"],
        "mmap and munmap": [*wrapper, LOAD, "maps"],
        "redis, pipelined": [sys.executable, HERE / "redis_load.py", scratch, 64, *wrapper],
        "redis, one command at a time": [sys.executable, HERE / "redis_load.py", scratch, 1, *wrapper],
    }


def pid_of(work: Program) -> int:
    return int(work.wait_for("ready")[1].split()[1])


def budgeted_round(work: Program, twin: Program, results: Results, watches: Watches) -> None:
    def ratio(start: float, seconds: float) -> float:
        return work.ns_between(start, start + seconds) / twin.ns_between(start, start + seconds)

    def bare() -> tuple[float, float]:
        start = time.monotonic() + 0.2
        return ratio(start, BARE_S), work.ns_between(start, start + BARE_S)

    before, before_ns = bare()
    for name, flags in BUDGETS.items():
        with ours(pid_of(work), *flags, 3600) as (tool, live), hooks.looks_at(tool) as looks:
            whole, first = ratio(live, BUDGETED_S), ratio(live, 1)
        after, after_ns = bare()
        watches[name].append((live, looks))
        results[name].append(100 * (2 * whole / (before + after) - 1))
        results[f"{name} first"].append(100 * (2 * first / (before + after) - 1))
        results[f"{name} alone"].append(
            100 * (2 * work.ns_between(live, live + BUDGETED_S) / (before_ns + after_ns) - 1))
        results[f"{name} stated"].append(tool.report()["accuracy"]["overhead_pct"])
        results["noise"].append(100 * (after / before - 1))
        before, before_ns = after, after_ns


def budgeted_load(command: Command, rounds: int) -> tuple[Results, hooks.Prices]:
    """Twins cannot show what both pay, so the hooks are priced apart and added."""
    results: Results = collections.defaultdict(list)
    watches: Watches = collections.defaultdict(list)
    with twins(command, command) as (work, twin):
        prices = hooks.Prices(work, twin)
        for _ in range(rounds):
            prices.sample(HOOK_CYCLES)
            budgeted_round(work, twin, results, watches)
        prices.refine(HOOK_CYCLES)
    for name in BUDGETS:
        for number, (live, looks) in enumerate(watches[name]):
            shared = prices.paid_pct(looks, live + BUDGETED_S)
            results[f"{name} hooks"].append(shared)
            results[name][number] += shared
            results[f"{name} first"][number] += prices.paid_pct(looks, live + 1)
    return results, prices


def heavy_round(work: Program, results: Results) -> None:
    bare = work.ns_for(HEAVY_S)
    results["bare"].append(bare)
    with ours(pid_of(work), "--exact", 3600):
        results["exact"].append(work.ns_for(HEAVY_S) / bare)
    with baseline(pid_of(work)):
        results["bpftrace"].append(work.ns_for(HEAVY_S) / bare)
    # It insists on a probe for mmap in the allocator's library, which jemalloc does not define.
    if os.environ.get("PEER") and "jemalloc" not in allocator_of(pid_of(work)):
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


def print_budgeted(everything: dict[str, Results], prices: dict[str, hooks.Prices]) -> None:
    table("Slowdown in percent while a machine-wide hook is attached",
          ["load", "on faults", "on every call", "standard error"],
          [[name, *(f"{price.pct(hook):.1f}" for hook in hooks.TRACEPOINTS), f"{price.error_pct():.1f}"]
           for name, price in prices.items()])
    for budget in BUDGETS:
        table(f"Slowdown in percent, {budget}",
              ["load", "slowdown", "first second", "stated", "of it, hooks", "twins, bare", "against itself"],
              [[name, *(spread(results[key]) for key in
                        (budget, f"{budget} first", f"{budget} stated", f"{budget} hooks", "noise",
                         f"{budget} alone"))]
               for name, results in everything.items()])


def budgeted(rounds: int, only: str) -> None:
    """A load that fails, or Ctrl-C, still leaves the figures of the loads before it."""
    everything: dict[str, Results] = {}
    prices: dict[str, hooks.Prices] = {}
    try:
        with tempfile.TemporaryDirectory() as scratch:
            for name, command in loads(scratch).items():
                if only in name:
                    everything[name], prices[name] = budgeted_load(command, rounds)
                    print(f"{name}: {spread(everything[name]['default'])}% slower", file=sys.stderr)
    finally:
        print_budgeted(everything, prices)


def unlimited(rounds: int, only: str) -> None:
    tools, rows = ["exact", "bpftrace", "bcc", "heaptrack", "memray"], []
    with tempfile.TemporaryDirectory() as scratch:
        for name, command in loads(scratch).items():
            if only not in name or BESIDE_A_HOG in command:
                continue
            results: Results = collections.defaultdict(list)
            with load(*command) as work:
                for _ in range(min(rounds, 3)):
                    heavy_round(work, results)
            restarted(name, scratch, results)
            rows.append([name, *(spread(results[tool], ".1f") if results[tool] else "not run"
                                 for tool in tools)])
    table("Times slower, with every allocation traced", ["load", "ours, --exact", *tools[1:]], rows)


def neighbours(rounds: int) -> None:
    """A process that is not watched, beside a quiet one whose probes are all attached.

    Noise only ever adds time, so its fastest spells show what it pays always. Those miss windows.
    """
    rows = []
    for name, kind in (("allocate", "pair"), ("fault", "faults"), ("make system calls", "syscalls")):
        lost, paid = [], []
        with load(LOAD, "idle") as watched, load(LOAD, kind, 5) as work:
            prices = hooks.Prices(work)
            prices.sample(5 * HOOK_CYCLES * rounds)
            bare_ns = [work.fastest_ns_for(NEIGHBOUR_S)]
            for _ in range(3 * rounds):
                with ours(watched.pid, 3600) as (tool, _), hooks.looks_at(tool) as looks:
                    beside_ns = work.fastest_ns_for(NEIGHBOUR_S)
                paid.append(prices.paid_pct(looks))
                bare_ns.append(work.fastest_ns_for(NEIGHBOUR_S))
                lost.append(100 * (beside_ns / statistics.mean(bare_ns[-2:]) - 1))
        rows.append([name, f"{statistics.median(bare_ns):.1f}", spread(lost), spread(paid)])
    table("What an unwatched neighbour loses",
          ["it does nothing but", "ns each, bare", "in its fastest spells, %", "to the hooks, %"], rows)
