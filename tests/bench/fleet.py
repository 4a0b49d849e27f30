"""Many processes in one cgroup, and many that come and go."""
import contextlib
import os
import statistics
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from rig import CASES, LOAD, TOOL, TORCH_PYTHON, Program, spread, table
from twins import ratios, twins

PYTHONS, OTHERS, SHORT_LIVED = 20, 180, 10_000
IDLE_TORCH = """import os, time, torch
print('ready', os.getpid(), flush=True)
while True: torch.ones(1000).sum(); time.sleep(0.2)"""


@contextlib.contextmanager
def own_cgroup(parent: Path | None = None, limit_bytes: int = 0) -> Iterator[Path]:
    """A new child of `parent`, or of the cgroup that we are in."""
    own = dict(line.split(":", 2)[1:] for line in Path("/proc/self/cgroup").read_text().splitlines())
    ours = "/sys/fs/cgroup/memory" + own["memory"] if "memory" in own else "/sys/fs/cgroup" + own[""]
    path = Path(parent or ours, f"memleak-bench-{os.getpid()}")
    path.mkdir()
    if limit_bytes:
        (path / ("memory.limit_in_bytes" if "memory" in own else "memory.max")).write_text(str(limit_bytes))
    try:
        yield path
    finally:
        while (path / "cgroup.procs").read_text():
            time.sleep(0.1)
        path.rmdir()


def inside(cgroup: Path) -> list[str]:
    return ["sh", "-c", f'echo $$ > {cgroup}/cgroup.procs && exec "$@"', "sh"]


def crowd(cgroup: Path, running: contextlib.ExitStack, pythons: int = PYTHONS) -> None:
    """Starts processes that allocate a little, five times a second, and keep nothing."""
    commands = [[TORCH_PYTHON, "-c", IDLE_TORCH]] * pythons + [[LOAD, "idle"]] * OTHERS
    for program in [running.enter_context(Program(*inside(cgroup), *words)) for words in commands]:
        program.wait_for("ready")


def measure() -> None:
    with own_cgroup() as cgroup, contextlib.ExitStack() as running:
        crowd(cgroup, running, PYTHONS - 1)
        training = [TORCH_PYTHON, CASES / "steady_training.py", "transformer", 0.1]
        work, twin = running.enter_context(twins([*inside(cgroup), *training], training))

        def ratio() -> float:
            return ratios(work, twin, time.monotonic(), spell_s=3)[0]

        before = [ratio() for _ in range(3)]
        with Program(TOOL, "--json", "--cgroup", cgroup, 2) as tool:
            live = tool.wait_for("{")[0]
            cpu_s = tool.cpu_s()
            during = [ratio() for _ in range(5)]
            cpu_pct = 100 * (tool.cpu_s() - cpu_s) / (time.monotonic() - live)
            report, memory_mib = tool.report(time.monotonic()), tool.memory_mib()
            levels = []
            for _ in range(2):
                loop = f"i=0; while [ $i -lt {SHORT_LIVED // 2} ]; do /bin/true; i=$((i + 1)); done"
                subprocess.run([*inside(cgroup), "sh", "-c", loop], check=True)
                tool.report(time.monotonic() + 3)
                levels.append((tool.memory_mib(), tool.descriptors()))
            lost = tool.report(time.monotonic())["accuracy"]["lost_events"]
            tool.interrupt()
        bare = statistics.median(before + [ratio() for _ in range(3)])
    table(f"{PYTHONS + OTHERS} processes, {PYTHONS} of them with PyTorch", ["figure", "value"], [
        ["processes watched", len(report["processes"])],
        ["seconds until the first report, at an interval of 2", f"{live - tool.started:.1f}"],
        ["slowdown of the one that trains, against its twin, %",
         spread([100 * (each / bare - 1) for each in during])],
        ["greatest stated overhead, %", f"{report['accuracy']['overhead_pct']:.1f}"],
        ["our CPU, % of a core", f"{cpu_pct:.1f}"],
        ["our memory with BPF maps, MiB", f"{memory_mib:.0f}"],
        *([f"MiB and descriptors after {count} short-lived processes", f"{mib:.0f}, {descriptors}"]
          for count, (mib, descriptors) in zip((SHORT_LIVED // 2, SHORT_LIVED), levels)),
        ["events lost", lost]])
