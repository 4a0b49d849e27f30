"""Makes the scoreboard's recordings that are missing, as root: record.py BUILD [--jobs N] [--keep FOLDER]."""
import argparse
import json
import os
import signal
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from runs import FOLDER, JOBS, Job

ENVS = Path(os.environ.get("MEMLEAK_ENVS", "/var/cache/memleak-gpu/envs"))
# The large frameworks take up to half a minute to import.
START_S, SLOW_START_S, LATE_S = 40, 60, 40
SLOW_STARTERS = ("hf_trainer.py", "lightning_fit.py")


def watch(build: Path, whole: Path, seconds: int, *target: str) -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        [str(build / "memleak-gpu"), "--json", "--output", f"{whole}.json", "--record", str(whole), "--force",
         "1", str(seconds), *target], stdout=subprocess.DEVNULL, start_new_session=True,
        env={**os.environ, "OMP_NUM_THREADS": "1", "TF_CPP_MIN_LOG_LEVEL": "2", "PYTHONWARNINGS": "ignore"})


def record(build: Path, scratch: Path, job: Job) -> None:
    script, *arguments = job.words
    environment = ENVS / ("tensorflow" if script == "tf_data.py" else "ml")
    start, late = (scratch / job.recording(attach).name for attach in ("start", "late"))
    first = watch(build, start, SLOW_START_S if script in SLOW_STARTERS else START_S,
                  "--", str(environment / "bin/python"), str(FOLDER / "jobs" / script), *arguments)
    try:
        first.wait()
        with open(f"{start}.json") as reports:
            pid = json.loads(reports.readline())["processes"][0]["pid"]
        watch(build, late, LATE_S, "-p", str(pid)).wait()
    finally:
        # The job is in the process group of the tool that started it.
        os.killpg(first.pid, signal.SIGTERM)
        time.sleep(1)
    for whole in (start, late):
        slim = subprocess.check_output([build / "slim-recording", whole])
        (FOLDER / "recordings" / whole.name).write_bytes(slim)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("--jobs", type=int, default=2, help="how many run at once")
    parser.add_argument("--keep", type=Path, help="a folder for the whole recordings and the live reports")
    options = parser.parse_args()
    missing = [job for job in JOBS if not job.recording("late").exists()]
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(options.jobs) as pool:
        list(pool.map(partial(record, options.build.resolve(), options.keep or Path(scratch)), missing))


if __name__ == "__main__":
    main()
