"""The cost of one malloc/free pair, of starting, and of large targets."""
import collections
import os
import signal
import statistics
import time

from rig import BUILD, CASES, LOAD, MIB, TORCH_PYTHON
from rig import allocator_of, baseline, load, ours, peer, spread, table, tracer

HELD_BLOCKS = 50_000


def pair(rounds: int) -> None:
    """Every pair costs the same and noise only ever adds time, so a round counts its fastest spells."""
    ns: dict[str, list[float]] = collections.defaultdict(list)
    with load(LOAD, "pair", 5) as work:
        for _ in range(rounds):
            ns["bare"].append(work.fastest_ns_for(0.5))
            with tracer([BUILD / "bench" / "empty_probes", work.pid, allocator_of(work.pid)], "live"):
                ns["our probes, empty programs"].append(work.fastest_ns_for(2))
            with tracer([BUILD / "bench" / "empty_probes", work.pid, allocator_of(work.pid), "r"], "live"):
                ns["the same, taking malloc's return"].append(work.fastest_ns_for(2))
            # Reaching the limit of live blocks is the one way to stay sampled at this rate.
            with ours(work.pid, "--exact", "--max-blocks", HELD_BLOCKS, 3600) as (tool, _):
                work.ask(f"{HELD_BLOCKS + 100} 16")
                ns["ours, sampled"].append(work.fastest_ns_for(2))
            assert tool.report()["accuracy"]["mode"] == "sampled"
            with ours(work.pid, "--exact", 3600) as (tool, _):
                ns["ours, --exact"].append(work.fastest_ns_for(2))
            assert tool.report()["accuracy"]["lost_events"] == 0
            with baseline(work.pid):
                ns["bpftrace baseline"].append(work.fastest_ns_for(2))
            if os.environ.get("PEER"):
                with peer(work.pid):
                    ns["bcc's memleak"].append(work.fastest_ns_for(2))
    table("One malloc/free pair", ["traced by", "ns"], [[name, spread(ns[name], ".0f")] for name in ns])
    middle = {name: statistics.median(values) for name, values in ns.items()}
    print(f"\nsampled / empty programs: {middle['ours, sampled'] / middle['our probes, empty programs']:.2f}")
    for name in {"bpftrace baseline", "bcc's memleak"} & set(ns):
        print(f"{name} / --exact: {middle[name] / middle['ours, --exact']:.2f}")


def start(rounds: int) -> None:
    seconds, memory_mib, cpu_pct = [], [], []
    with load(TORCH_PYTHON, CASES / "steady_training.py", "transformer") as work:
        for number in range(rounds):
            with ours(work.pid) as (tool, live):
                seconds.append(live - tool.started)
                if number == 0:
                    reported, cpu_s = tool.wait_for("{")[0], tool.cpu_s()
                    memory_mib.append(tool.memory_mib())
                    time.sleep(15)
                    cpu_pct.append(100 * (tool.cpu_s() - cpu_s) / (time.monotonic() - reported))
                    memory_mib.append(tool.memory_mib())
    table("Attached to PyTorch training", ["figure", "value"],
          [["seconds until probes are live", spread(seconds, ".2f")],
           ["our memory with BPF maps, MiB", f"{max(memory_mib):.0f}"],
           ["our CPU after the first report, % of a core", spread(cpu_pct)]])


def scale() -> None:
    rows = []
    targets: tuple[tuple[str, str, list[object]], ...] = (
        ("1 million live blocks", "1000000 16", ["--exact", "--max-blocks", 1_200_000]),
        ("10 million live blocks", "10000000 16", ["--exact", "--max-blocks", 12_000_000]),
        ("10 million, default limit", "10000000 16", ["--exact"]),
        ("1 GiB target", f"1024 {MIB}", []),
        ("10 GiB target", f"10240 {MIB}", []))
    for label, request, flags in targets:
        with load(LOAD, "idle") as work, ours(work.pid, *flags, 3600) as (tool, _):
            cpu_s = tool.cpu_s()
            work.ask(request)
            time.sleep(1)
            memory_mib = tool.memory_mib()
            tool.process.send_signal(signal.SIGINT)
            report = tool.report()
            cpu_s = tool.cpu_s() - cpu_s
            heap = next(total["bytes"] for total in report["totals"] if total["layer"] == "heap")
            count, size = map(int, request.split())
            rows.append([label, f"{cpu_s:.2f}", f"{memory_mib:.0f}", report["accuracy"]["mode"],
                         report["accuracy"]["lost_events"], f"{heap / (count * size):.3f}"])
    table("Large targets", ["target", "our CPU, s", "our memory, MiB", "mode", "lost", "heap / truth"], rows)
