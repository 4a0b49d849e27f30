"""Many level processes on standby, and one that starts to leak."""
import contextlib
import signal
import time
from pathlib import Path

import hooks
from fleet import OTHERS, PYTHONS, crowd, inside, own_cgroup
from rig import LOAD, MIB, TOOL, Program, interval, load, table
from twins import ratios, twins

SETTLING_S, SPELLS, SPELL_S, INTERVAL_S, LIMIT_BYTES = 10, 3, 15, 15, 200 * MIB
LEAKER = """import os, time
print('ready', os.getpid(), flush=True)
input()
kept = []
while True:
    kept.append(b'x' * 65536)
    time.sleep(1 / 64)"""
LEAKING_LINE = 6


def leak_until_killed(cgroup: Path) -> list[list[object]]:
    """The cgroup is inside the crowd's, with a limit."""
    def first_s(kind: str) -> str:
        found = [at for at, report in reports for finding in report["findings"] if finding["kind"] == kind
                 and any(frame["line"] == LEAKING_LINE and frame["kind"] == "python"
                         for frame in finding["frames"])]
        return f"{found[0] - began_s:.0f}" if found else "never"

    with load(*inside(cgroup), "/usr/bin/python3", "-c", LEAKER) as job, \
            Program(TOOL, "--json", "--standby", "--cgroup", cgroup.parent, 1) as tool:
        began_s = tool.report(tool.wait_for("{")[0] + 3)["elapsed_s"]
        assert job.process.stdin
        print(file=job.process.stdin, flush=True)
        assert job.process.wait() == -signal.SIGKILL
        tool.report(time.monotonic() + 1)
        reports = [(report["elapsed_s"], report) for report in tool.reports()]
    return [["seconds from the start of a leak of 4 MiB/s until its line", first_s("leak")],
            ["seconds until its kill at 200 MiB was reported with that line", first_s("oom_kill")]]


def measure() -> None:
    def loss() -> list[float]:
        return [100 * (ratio - 1) for ratio in ratios(work, twin, time.monotonic(), 8)]

    with own_cgroup() as cgroup, contextlib.ExitStack() as running:
        crowd(cgroup, running)
        with Program(TOOL, "--json", "--standby", "--cgroup", cgroup, INTERVAL_S) as tool:
            time.sleep(SETTLING_S)
            cpu_pcts = []
            for _ in range(SPELLS):
                before_s = tool.cpu_s()
                time.sleep(SPELL_S)
                cpu_pcts.append(100 * (tool.cpu_s() - before_s) / SPELL_S)
            processes, memory_mib = tool.reports()[-1]["processes"], tool.memory_mib()
            with twins([*inside(cgroup), LOAD, "threads"], [LOAD, "threads"]) as (work, twin):
                watched = loss()
                links = hooks.describe_links(tool.pid)
                tool.interrupt()
                bare = loss()
        with own_cgroup(cgroup, LIMIT_BYTES) as limited:
            leak_rows = leak_until_killed(limited)
    table(f"Standby: {PYTHONS + OTHERS} level processes, {PYTHONS} with PyTorch", ["figure", "value"], [
        ["processes on standby", f"{sum(each['on_standby'] for each in processes)} of {len(processes)}"],
        ["our CPU, % of a core", interval(cpu_pcts, form=".2f")],
        ["our memory with BPF maps, MiB", f"{memory_mib:.0f}"],
        ["slowdown of 8 threads allocating, against a twin, %", interval(watched, bare)],
        ["hooks on faults or system calls, which a neighbour would pay for",
         sum(name in links for name in hooks.TRACEPOINTS.values())],
        *leak_rows])
