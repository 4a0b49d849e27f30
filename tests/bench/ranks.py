"""A job of eight ranks while it is watched, and the recordings of many such machines opened as one."""
import contextlib
import os
import signal
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from rig import BUILD, HERE, TOOL, Program, on_doubles, on_null_cuda, table

RANK_COUNT, WATCH_S, STRETCH_S = 8, 70, 20
REPORTS_IN_AN_HOUR = 720
JOB = HERE.parent / "workloads" / "ranked_job.py"
ONLY_LOOPBACK = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "-"]


def cpu_s(pids: list[int]) -> float:
    """That of all their threads."""
    return sum(int(path.read_text().split()[0]) for pid in pids
               for path in Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1e9


def cpu_share(pids: list[int], seconds: float) -> float:
    """The mean part of a core that one of them takes. They take a step every 0.2 s."""
    before = cpu_s(pids)
    time.sleep(seconds)
    return (cpu_s(pids) - before) / seconds / len(pids)


def watch_job(folder: Path) -> Path:
    recording = folder / "job.rec"
    launcher = ["-m", "torch.distributed.run", "--nproc-per-node", RANK_COUNT, "--master-addr", "127.0.0.1",
                "--local-addr", "127.0.0.1"]
    os.environ.update(GPU_DOUBLE_REACH="01234567", GLOO_SOCKET_IFNAME="lo")
    with Program(*ONLY_LOOPBACK, *on_null_cuda(str(folder)), *launcher, JOB, "leak") as job, \
            contextlib.ExitStack() as cleanup:
        pids = [int(job.wait_for(f"ready {rank} ")[1].split()[2]) for rank in range(RANK_COUNT)]
        for pid in pids:
            cleanup.callback(os.kill, pid, signal.SIGKILL)
        time.sleep(2)
        alone = cpu_share(pids, STRETCH_S / 2)
        with Program(*on_doubles(str(folder)), TOOL, "--json", "--record", recording, "-p", job.pid) as tool:
            first_s = tool.wait_for("{")[0] - tool.started
            watched = cpu_share(pids, WATCH_S - STRETCH_S)
            later = cpu_share(pids, STRETCH_S)
            own_share, own_mib = tool.cpu_s() / (time.monotonic() - tool.started), tool.memory_mib()
            tool.interrupt()
    reports = tool.reports()
    named_s = min(report["elapsed_s"] for report in reports for finding in report["findings"]
                  if finding["holder"] and len(finding["ranks"]) == RANK_COUNT)
    stated = [report["accuracy"]["overhead_pct"] for report in reports]
    table(f"{RANK_COUNT} ranks that leak, watched for {WATCH_S} s", ["", "Measured"], [
        ["first report, at the default interval of 5 s", f"{first_s:.1f} s"],
        ["one finding with its holder and all ranks", f"{named_s:.0f} s"],
        ["stated overhead: median, most", f"{statistics.median(stated):.1f}%, {max(stated):.1f}%"],
        ["a rank's CPU, of a core: alone, then watched, then in the last 20 s",
         f"{alone:.1%}, {watched:.1%}, {later:.1%}"],
        ["our CPU and memory", f"{own_share:.0%} of a core, {own_mib:.0f} MiB"]])
    return recording


def open_many(folder: Path, count: int, output_format: str) -> list[str]:
    started = time.monotonic()
    tool = subprocess.Popen([TOOL, "report", *(folder / f"run-{index}.rec" for index in range(count)),
                             "--format", output_format], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(tool.pid, 0)
    assert not status
    return [str(count), output_format, f"{time.monotonic() - started:.1f} s", f"{usage.ru_maxrss >> 10} MiB"]


def measure() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        recording = watch_job(folder)
        for index in range(128):
            with open(folder / f"run-{index}.rec", "wb") as stretched:
                subprocess.run([BUILD / "stretch_recording", recording, str(REPORTS_IN_AN_HOUR), str(index)],
                               stdout=stretched, check=True)
        size_mib = (folder / "run-0.rec").stat().st_size / (1 << 20)
        table(f"Recordings of {RANK_COUNT} ranks and an hour, {size_mib:.1f} MiB each",
              ["Recordings", "Format", "Time", "Memory"],
              [open_many(folder, count, output_format)
               for count in (13, 128) for output_format in ("text", "json", "html")])
