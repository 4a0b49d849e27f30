"""Growth that no one process has, growth that will stop, findings that outlive their job, and own code."""
import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from support import harness
from support.environments import env_python
from support.harness import CASES, MIB, SYSTEM_PYTHON, WORKLOADS, marked_lines, passes_through, run_tool
from support.verdicts import kinds, never_leaks

pytestmark = [harness.needs_root, pytest.mark.rejudged]
GATED = WORKLOADS / "gated_job.py"


def with_cause(watcher, cause):
    def find(report):
        return next((finding for finding in report["findings"]
                     if finding["cause"] == cause and finding["kind"] != "oom_forecast"), None)

    report = watcher.until(find)
    return report, find(report)


def watch_cgroup(lab, cgroup):
    watcher = lab.tool("--cgroup", cgroup.path, 0.5)
    watcher.report()
    return watcher


def test_files_in_tmpfs_have_their_folder_and_line(lab):
    source = CASES / "tmpfs_files.py"
    target = lab.start(SYSTEM_PYTHON, source)
    try:
        report, leak = with_cause(lab.watch(target), "tmpfs_files")
        assert kinds(report).count("leak") == 1 and leak["pid"] == target.pid
        assert passes_through(leak, source, "ALLOCATES")
        folder = leak["message"].partition(" under ")[2].split()[0]
        assert Path(folder).parent == Path("/dev/shm") and os.listdir(folder)
    finally:
        target.process.terminate()
        target.wait()


def test_the_kernels_memory_is_a_leak_unless_it_can_be_dropped(lab, host):
    """One after the other, since on cgroup v1 the machine's caches stand in for the cgroup's."""
    pipes = host.cgroup.child("pipes").create()
    target = lab.start(*pipes.command(SYSTEM_PYTHON, WORKLOADS / "kernel_growth.py", "pipes"))
    watcher = watch_cgroup(lab, pipes)
    if not watcher.report()["cgroups"][0]["kernel_bytes"]:
        pytest.skip("this kernel does not charge its own memory to cgroups")
    with_cause(watcher, "kernel")
    [leak] = watcher.until(lambda report: any(leak["frames"] for leak in report["findings"]))["findings"]
    assert (leak["kind"], leak["cause"], leak["cgroup"], leak["pid"]) == (
        "leak",
        "kernel",
        pipes.path,
        target.pid,
    )
    assert passes_through(leak, WORKLOADS / "kernel_growth.py", "CULPRIT")
    target.kill()

    if subprocess.check_output(["stat", "-fc%T", lab.folder], text=True).strip() == "tmpfs":
        pytest.skip("tmpfs keeps no dentries of absent files")
    dentries = host.cgroup.child("dentries").create()
    dentries.limit(300 * MIB)
    lab.start(*dentries.command(SYSTEM_PYTHON, WORKLOADS / "kernel_growth.py", "dentries", lab.folder))
    report, growth = with_cause(watch_cgroup(lab, dentries), "reclaimable")
    assert growth["kind"] == "growth" and kinds(report) == ["growth"]
    lab.recordings.clear()


@pytest.mark.parametrize("environment", [
    None, *(harness.extended(f"python3.{minor}") for minor in range(9, 16))])
def test_a_maxlen_or_a_maxsize_gives_the_final_size(lab, environment):
    python = env_python(environment) if environment else SYSTEM_PYTHON
    targets = [lab.start(python, WORKLOADS / "filling_cache.py", kind) for kind in ("deque", "lru_cache")]
    for watcher in [lab.watch(target, "--layers", "pages") for target in targets]:
        report, growth = with_cause(watcher, "bounded")
        assert growth["kind"] == "growth" and growth["bound_bytes"] == pytest.approx(5000 * 50_000, rel=0.4)
        assert report["holders"][0]["max_items"] == 5000
        never_leaks(watcher)


def test_findings_outlive_their_job(lab, host):
    source, recording = CASES / "two_leaks.py", lab.folder / "cgroup.rec"
    lab.records = False
    cgroup = lab.tool("--cgroup", host.cgroup.path, "--record", recording, 0.5)
    cgroup.report()
    lab.spawn(*host.cgroup.command(SYSTEM_PYTHON, source))
    command = lab.tool("--fail-on-leak", 0.5, "--", SYSTEM_PYTHON, source)
    for watcher in command, cgroup:
        report = watcher.until(lambda report: sum(bool(leak["kept_at"]) for leak in report["findings"]) == 2)
        os.kill(report["processes"][0]["pid"], signal.SIGUSR1)
    for report in (command.last_report(), cgroup.until(lambda report: not report["processes"])):
        assert [(leak["kind"], leak["ended"], leak["holder"]) for leak in report["findings"]] == [
            ("leak", True, "__main__.images"), ("leak", True, "__main__.audit")]
        assert {leak["kept_at"]["line"] for leak in report["findings"]} == marked_lines(source, "CULPRIT")
    assert command.wait() == 3
    cgroup.finish()
    assert "Its process has ended" in run_tool("report", recording).stdout


def test_a_recording_lists_what_was_over_before_its_end(lab):
    target = lab.start("sh", "-c", f'{SYSTEM_PYTHON} {GATED} leak; exit')
    watcher = lab.watch(target)
    report, leak = with_cause(watcher, "container")
    os.kill(leak["pid"], signal.SIGSTOP)
    watcher.until(lambda later: "leak" not in kinds(later))
    watcher.finish()
    recording = lab.recordings.pop(watcher)
    text = run_tool("report", recording).stdout
    assert "earlier, from" in text and "Its holder was `__main__.kept`" in text
    assert "no leak found" not in text
    assert '"past_findings":[{' in run_tool("report", recording, "--format", "html").stdout


STUB = """#!{python}
import sys
from acme.cli import main
if __name__ == "__main__":
    sys.exit(main())
"""
PACKAGE = """import os, time
kept = []
def main():
    print("ready", os.getpid(), flush=True)
    for _ in range(4000):
        kept.append(b"1" * 200_000)
        time.sleep(0.05)
"""


def test_installed_code_is_the_users_own_by_its_entry_point_or_by_own(lab):
    packages, stub = lab.folder / "lib/site-packages", lab.folder / "bin/acme"
    (packages / "acme").mkdir(parents=True)
    (packages / "acme/cli.py").write_text(PACKAGE)
    (packages / "acme/__main__.py").write_text("from acme.cli import main\nmain()\n")
    stub.parent.mkdir()
    stub.write_text(STUB.format(python=SYSTEM_PYTHON))
    stub.chmod(0o755)
    script = shutil.copy(packages / "acme/__main__.py", lab.folder / "script.py")
    ways = [([stub], []), ([SYSTEM_PYTHON, "-u", "-m", "acme"], []),
            ([SYSTEM_PYTHON, script], ["--own", "acme"]),
            ([SYSTEM_PYTHON, script], ["--own", "other", "--own", f"{packages}/acme/"]),
            ([SYSTEM_PYTHON, script], [])]
    watchers = [lab.watch(lab.start(*command, env={**os.environ, "PYTHONPATH": str(packages)}), *options)
                for command, options in ways]
    leaks = [with_cause(watcher, "container")[1] for watcher in watchers]
    for leak in leaks[:-1]:
        assert "from cli.py:6" in leak["message"] and leak["kept_at"]["line"] == 6, json.dumps(leak)
    assert "from script.py:2" in leaks[-1]["message"]


@pytest.mark.parametrize(
    "mode, layers, words",
    [
        ("kept_values", {"tensor"}, ""),
        harness.extended("kept_polars", {"pages", "mmap"}, "trust the variable"),
    ],
)
def test_allocators_that_libraries_bring(lab, mode, layers, words):
    source = harness.TESTS / "score/jobs/inference.py"
    watcher = lab.tool(0.5, "--", env_python("ml"), source, mode)
    _, leak = with_cause(watcher, "container")
    os.kill(leak["pid"], signal.SIGTERM)
    watcher.command_status = 128 + signal.SIGTERM
    watcher.check_status()
    assert leak["kind"] == "leak" and leak["layer"] in layers and words in leak["evidence"]
    assert {leak["kept_at"]["line"]} == marked_lines(source, f"CULPRIT {mode}")
