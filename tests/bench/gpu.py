"""GPU training at a real pace, on test doubles: how soon and how rightly it is judged, and at what cost."""
import json
import re
import statistics
import tempfile
import time
from typing import Any

from rig import CASES, MIB, TOOL, Program, load, on_doubles, on_null_cuda, spread, table
from twins import ratios, twins

EAGER, TRAINING, CHECKPOINTED = "gpu_eager.py", "cuda_training.py", "checkpointed_training.py"
# The case, its mode, the finding that it should get, that finding's marked line, and the seconds to watch.
FAULTY = [
    (EAGER, "leak", "leak", "ALLOCATES", 30),
    (TRAINING, "leak", "leak", "ALLOCATES leak", 30),
    (TRAINING, "graph", "leak", "ALLOCATES graph", 30),
    (TRAINING, "oom", "gpu_oom", "FAULTS oom", 30),
    (CHECKPOINTED, "", "leak", "ALLOCATES", 90),
]
HEALTHY_S, SEEKING_S = 240, 30
Report = dict[str, Any]


def watch(scratch: str, pid: int, seconds: int) -> list[Report]:
    with Program(*on_doubles(scratch), TOOL, "--json", "-p", pid, 1, seconds) as tool:
        tool.reader.join()
    return [json.loads(text) for _, text in tool.lines if text.startswith("{")]


def findings(report: Report, *kinds: str) -> list[Report]:
    return [finding for finding in report["findings"] if finding["kind"] in kinds]


def is_at(finding: Report, case: str, marker: str) -> bool:
    lines = (CASES / case).read_text().splitlines()
    return any((frame["file"] or "").endswith(case) and lines[frame["line"] - 1].endswith(f"# {marker}")
               for frame in finding["frames"] if frame["line"])


def true_bytes_per_s(job: Program) -> float:
    """From PyTorch's own count, which the job prints between two steps."""
    counts = [(at, float(found[1]) * MIB) for at, text in job.lines
              if (found := re.search(r"allocated ([\d.]+) MiB", text))][1:]
    return (counts[-1][1] - counts[0][1]) / (counts[-1][0] - counts[0][0])


def judge_once(scratch: str, case: str, mode: str, kind: str, marker: str, seconds: int) -> list[object]:
    with load(*on_null_cuda(scratch), CASES / case, mode) as job:
        reports = watch(scratch, job.pid, seconds)
    found = [report for report in reports if findings(report, kind)]
    named = [report for report in found if is_at(findings(report, kind)[0], case, marker)]
    rates = [findings(report, kind)[0]["growth_bytes_per_s"] / true_bytes_per_s(job)
             for report in named if kind == "leak"]
    all_clears = sum(not report["still_watching"] and not findings(report, kind) for report in reports)
    return [
        f"{case} {mode}",
        *(f"{some[0]['elapsed_s']:.0f}" if some else "never" for some in (found, named)),
        max(len(findings(report, "leak", "gpu_oom")) for report in reports),
        spread(rates, ".2f") if rates else "",
        all_clears if kind == "leak" else "",
    ]


def healthy(scratch: str, case: str) -> list[object]:
    with load(*on_null_cuda(scratch), CASES / case, "healthy") as job:
        reports = watch(scratch, job.pid, HEALTHY_S)
    return [case, len(reports), sum(bool(findings(report, "leak", "gpu_cache")) for report in reports),
            sum(report["still_watching"] for report in reports),
            f"{statistics.mean(report['accuracy']['overhead_pct'] for report in reports):.1f}"]


def seeking_cost(scratch: str, mode: str) -> tuple[float, float, float]:
    """The slowdown in percent over the whole watch and in its worst second, and the mean that we state."""
    command = [*on_null_cuda(scratch), CASES / TRAINING, mode, 0.1]
    with twins(command, command) as (work, twin):
        began = time.monotonic()
        reports = watch(scratch, work.pid, SEEKING_S)

        def slowdown(start: float, seconds: float) -> float:
            return 100 * (ratios(work, twin, start, spell_s=seconds)[0] - 1)

        return (slowdown(began, SEEKING_S), max(slowdown(began + second, 1) for second in range(SEEKING_S)),
                statistics.mean(report["accuracy"]["overhead_pct"] for report in reports))


def measure(rounds: int) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        table("Faulty GPU jobs, each run",
              ["case", "found after, s", "line after, s", "most findings", "rate / truth", "all-clears"],
              [judge_once(scratch, *case) for case in FAULTY for _ in range(rounds)])


def measure_seeking(rounds: int) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        table(f"Slowdown in percent over the first {SEEKING_S} s",
              [TRAINING, "slowdown", "worst second", "stated"],
              [[mode, *map(spread, zip(*(seeking_cost(scratch, mode) for _ in range(rounds))))]
               for mode in ("healthy", "leak")])


def measure_healthy() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        table(f"Healthy GPU jobs, for {HEALTHY_S} s",
              ["case", "reports", "with a leak or gpu_cache", "still watching", "stated overhead, %"],
              [healthy(scratch, case) for case in (EAGER, TRAINING)])
