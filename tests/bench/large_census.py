"""The census of very many objects or blocks, and the time to a leak's holder beside them."""
import json
import os
import subprocess
import tempfile
import time

from rig import ENVS, HERE, TOOL, Program, load, ours, spread, table

WORKLOADS = HERE.parent / "workloads"
OBJECTS, BLOCKS = 100_000_000, 30_000_000
TRAINER_START_S = 20


def take(job: Program, names: dict[str, str]) -> tuple[float, float, float]:
    """Seconds, our MiB, and the largest error of an owner in percent."""
    sizes = json.loads(job.wait_for("sizes")[1].split(maxsplit=1)[1])
    began = time.monotonic()
    with subprocess.Popen([TOOL, "census", "--json", "-p", str(job.pid)], stdout=subprocess.PIPE) as tool:
        assert tool.stdout
        owners = {each["name"]: each["host_bytes"] for each in json.load(tool.stdout)["census"][0]["owners"]}
        peak_kib = os.wait4(tool.pid, 0)[2].ru_maxrss
    error = max(abs(owners.get(name, 0) / sizes[key] - 1) for name, key in names.items())
    return time.monotonic() - began, peak_kib / 1024, 100 * error


def find_holder(pid: int, holder: str) -> tuple[float, float]:
    """Seconds until the leak has its cause and its holder, and our CPU over the first minute in percent."""
    with ours(pid, 1) as (tool, live):
        time.sleep(live + 60 - time.monotonic())
        named = [report["elapsed_s"] for report in tool.reports()
                 if any(each["cause"] == "container" and each["holder"] == holder
                        for each in report["findings"])]
        return min(named, default=float("inf")), 100 * tool.cpu_s() / 60


def watch_training() -> tuple[float, float]:
    """The same two figures for Trainer with a leak, attached once it has started."""
    command = [str(ENVS / "ml/bin/python"), str(HERE.parent / "score/jobs/hf_trainer.py"), "kept_logits"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as job:
        try:
            time.sleep(TRAINER_START_S)
            return find_holder(job.pid, "__main__.trainer.seen_logits")
        finally:
            job.kill()


def measure(rounds: int) -> None:
    rows: list[list[object]] = []
    shapes = {f"__main__.{shape}_set": shape for shape in ("rows", "nested")}
    for count in OBJECTS // 10, OBJECTS:
        with load("/usr/bin/python3", WORKLOADS / "large_heaps.py", count, *shapes.values(), "leak") as job:
            figures = zip(*(take(job, shapes) for _ in range(rounds)))
            rows.append([f"{count:,} objects", *map(spread, figures),
                         *(f"{figure:.0f}" for figure in find_holder(job.pid, "__main__.kept"))])
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["g++", "-O2", WORKLOADS / "many_blocks.cpp", "-o", f"{folder}/blocks"], check=True)
        for count in BLOCKS // 10, BLOCKS:
            with load(f"{folder}/blocks", count) as job:
                names = {name: name for name in ("shop::Order", "blocks of under 128 B")}
                figures = zip(*(take(job, names) for _ in range(rounds)))
                rows.append([f"{count:,} blocks", *map(spread, figures), "", ""])
    rows.append(["Trainer", "", "", "", *(f"{figure:.0f}" for figure in watch_training())])
    table("A census of very many objects",
          ["process", "seconds", "memory, MiB", "largest error, %", "seconds to a leak's holder",
           "our CPU in that minute, %"], rows)
