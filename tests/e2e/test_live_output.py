"""Groupings, alerts, files and recordings, on a real process."""
import json
import os
import pwd
import resource
import shutil
import signal
import tempfile
import time
from pathlib import Path

import pytest

from support.harness import (MIB, PATIENCE_S, TOOL, WORKLOADS, compiled, held_at, needs_root, passes_through,
                             run_tool)

pytestmark = needs_root
SOURCE = WORKLOADS / "three_holders.c"
EXACT_HEAP = ("--exact", "--layers", "heap", "-o", "0")
STEP_BYTES = 4 * MIB + 1000 + 10000


@pytest.fixture
def target(lab):
    return lab.start(compiled(SOURCE))


@pytest.fixture
def open_folder():
    """A folder of root's that anyone can enter, with one of nobody's inside it."""
    folder = Path(tempfile.mkdtemp())
    folder.chmod(0o755)
    (folder / "home").mkdir()
    shutil.chown(folder / "home", "nobody")
    yield folder
    shutil.rmtree(folder)


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE_S
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def heap_bytes(report):
    return report["totals"][0]["bytes"]


def sizes(report):
    return [stack["bytes"] for stack in report["stacks"]]


def replayed(*arguments):
    result = run_tool(*arguments, "--json")
    assert result.returncode == 0, result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


def record_steps(lab, path, steps, *arguments):
    """Returns every report that the live tool printed."""
    target = lab.start(compiled(SOURCE))
    watcher = lab.tool("-p", target.pid, *EXACT_HEAP, "--record", path, *arguments, 0.1)
    reports = [watcher.report()]
    for _ in range(steps):
        target.step()
    while heap_bytes(reports[-1]) < steps * STEP_BYTES:
        reports.append(watcher.report())
    watcher.process.send_signal(signal.SIGINT)
    reports += map(json.loads, iter(lambda: watcher.lines.get(timeout=PATIENCE_S), None))
    assert watcher.wait() == 0
    return reports


@pytest.mark.parametrize("arguments, expected", [
    (["--by", "stack"], [4 * MIB, 3000, 3000, 2000, 2000, 1000]),
    (["--by", "line"], [4 * MIB, 6000, 4000, 1000]),
    (["--by", "function"], [4 * MIB, 10000, 1000]),
    (["--by", "function", "--sort", "count"], [1000, 10000, 4 * MIB]),
    (["--by", "process"], [STEP_BYTES]),
    (["--by", "cgroup"], [STEP_BYTES]),
    (["-T", "2"], [4 * MIB, 3000]),
])
def test_a_view_is_the_same_live_and_from_the_recording(lab, tmp_path, arguments, expected):
    live = record_steps(lab, tmp_path / "run.rec", 1, *arguments)
    assert sizes(live[-1]) == expected
    assert heap_bytes(live[-1]) == STEP_BYTES
    assert replayed("report", tmp_path / "run.rec", "-o", "0", *arguments) == live


def test_sorting_by_growth_puts_a_small_grower_before_a_large_block(lab, target):
    watcher = lab.watch(target, *EXACT_HEAP, "--sort", "growth", "--by", "line", interval_s=0.1)
    target.step()

    def crumbs_lead(report):
        target.step("crumbs")
        return report["stacks"] and passes_through(report["stacks"][0], SOURCE, "CRUMBS")

    report = watcher.until(crumbs_lead)
    assert report["stacks"][0]["growth_bytes_per_s"] > 0
    assert report["stacks"][0]["bytes"] < held_at(report, "heap", SOURCE, "BULK")[0]


def test_diff_matches_stacks_across_a_restart(lab, tmp_path):
    record_steps(lab, tmp_path / "old.rec", 1)
    record_steps(lab, tmp_path / "new.rec", 3)
    [change] = replayed("diff", tmp_path / "old.rec", tmp_path / "new.rec", "-o", "0")
    assert change["totals"][0]["delta_bytes"] == 2 * STEP_BYTES
    assert [(stack["old_bytes"], stack["new_bytes"]) for stack in change["stacks"]] == [
        (size, 3 * size) for size in (4 * MIB, 3000, 3000, 2000, 2000, 1000)]


def test_an_alert_comes_once_for_each_crossing(lab, target):
    watcher = lab.watch(target, *EXACT_HEAP, "--alert", "7M", interval_s=0.1)
    for line, held_mib, alerts in [("go", 4, 0), ("go", 8, 1), ("go", 12, 1), ("free", 0, 1), ("go", 4, 1),
                                   ("go", 8, 2)]:
        target.step(line)
        watcher.until(lambda report: held_at(report, "heap", SOURCE, "BULK")[0] == held_mib * MIB)
        assert watcher.stderr.count("alert: ") == alerts
    assert "three_holders.c" in watcher.stderr and "8.00 MiB" in watcher.stderr


def test_a_document_stays_current_while_we_run(lab, target, tmp_path):
    folder = tmp_path / "out"
    folder.mkdir()
    path = folder / "stacks.folded"
    watcher = lab.spawn(TOOL, "-p", target.pid, *EXACT_HEAP, "--format", "folded", "--output", path, 0.1)
    wait_for(path.exists)
    first = path.stat().st_ino
    wait_for(lambda: path.stat().st_ino != first)
    target.step()
    wait_for(lambda: sum(int(line.split()[-1]) for line in path.read_text().splitlines()) == STEP_BYTES)
    watcher.process.terminate()
    assert watcher.wait() == 0
    assert list(folder.iterdir()) == [path]


@pytest.mark.parametrize("flag", ["--output", "--record"])
def test_a_file_is_overwritten_only_on_request(target, tmp_path, flag):
    path = tmp_path / "precious"
    path.write_text("last night\n" * 10000)
    refused = run_tool("-p", target.pid, flag, path, 0.1, 1)
    assert refused.returncode == 1 and "--force" in refused.stderr
    # A run that never gets to a report destroys nothing, and leaves nothing.
    assert run_tool("-p", 2**31 - 1, flag, path, "--force").returncode == 1
    assert run_tool("-p", 2**31 - 1, flag, tmp_path / "new").returncode == 1
    assert path.read_text() == "last night\n" * 10000 and not (tmp_path / "new").exists()
    assert run_tool("-p", target.pid, *EXACT_HEAP, "--json", flag, path, "--force", 0.1, 2).returncode == 0
    assert len(replayed("report", path)) == 2 and b"last night" not in path.read_bytes()


def test_under_sudo_files_are_the_callers(target, open_folder):
    nobody = pwd.getpwnam("nobody")
    sudo = {**os.environ, "SUDO_UID": str(nobody.pw_uid), "SUDO_GID": str(nobody.pw_gid)}
    home, roots = open_folder / "home", open_folder / "roots"
    result = run_tool("-p", target.pid, *EXACT_HEAP, "--record", home / "a.rec", "--format", "html",
                      "--output", home / "a.html", 0.1, 2, env=sudo)
    assert result.returncode == 0, result.stderr
    assert [(path.stat().st_uid, path.stat().st_gid) for path in home.iterdir()] == [nobody[2:4]] * 2

    roots.write_text("root's own")
    roots.chmod(0o664)
    (home / "link").symlink_to(roots)
    result = run_tool("-p", target.pid, "--record", home / "link", "--force", 0.1, 1, env=sudo)
    assert result.returncode == 1 and "called sudo" in result.stderr
    assert roots.read_text() == "root's own"


def test_a_full_disk_ends_the_run_and_keeps_the_reports(target, tmp_path):
    """A limit on the size of files stands in for the disk: a write ends part of the way through."""
    path = tmp_path / "full.rec"
    result = run_tool("-p", target.pid, *EXACT_HEAP, "--json", "--record", path, 0.01,
                      preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4000, 4000)))
    assert result.returncode == 1
    assert f"cannot write {path}" in result.stderr and "are kept" in result.stderr
    again = run_tool("report", path, "--json", "-o", "0")
    assert again.stderr == "" and again.stdout and result.stdout.startswith(again.stdout)
    result = run_tool("-p", target.pid, *EXACT_HEAP, "--record", "/dev/full", 0.01)
    assert result.returncode == 1 and "No space left on device" in result.stderr
