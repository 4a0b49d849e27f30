"""-p with several pids, and the slip of leaving a space between them."""
import json
import os

import pytest

from support.harness import WORKLOADS, compiled, needs_root, run_tool, stacks

LEAK = WORKLOADS / "named_leak.c"


def pids(report):
    return {process["pid"] for process in report["processes"]}


@pytest.fixture
def jobs(lab):
    return [lab.start(compiled(LEAK)) for _ in range(3)]


@needs_root
@pytest.mark.parametrize("form", ["-p|{0},{1}", "-p|{0}|--pid|{1}|-p|{0}", "-p|{0}\n{1}"])
def test_each_pid_is_watched_and_no_other(lab, jobs, form):
    wanted = {jobs[0].pid, jobs[1].pid}
    watcher = lab.tool(*form.format(*wanted).split("|"), "0.2s")
    report = watcher.until(lambda report: {stack["pid"] for stack in stacks(report, "heap")} == wanted)
    assert pids(report) == wanted and all(f"(pid {pid})" in watcher.stderr for pid in wanted)


@needs_root
def test_the_run_lasts_until_the_last_has_exited_and_a_replay_takes_several(lab, jobs):
    first, second, third = (job.pid for job in jobs)
    recording = lab.folder / "three.rec"
    watcher = lab.tool("-p", f"{first},{second},{third}", "--record", recording, 0.2)
    watcher.report()
    jobs[0].kill()
    watcher.until(lambda report: pids(report) == {second, third})
    for job in jobs[1:]:
        job.kill()
    watcher.last_report()
    replayed = run_tool("report", recording, "--json", "--at", "first", "-p", f"{first},{third}")
    assert pids(json.loads(replayed.stdout)) == {first, third}


def test_doctor_examines_each_and_a_missing_one_is_named(jobs):
    text = run_tool("doctor", "-p", f"{jobs[0].pid},{jobs[1].pid}").stdout
    assert f"Process {jobs[0].pid}" in text and f"Process {jobs[1].pid}" in text
    result = run_tool("-p", f"{jobs[0].pid},{2 ** 22}")
    assert result.returncode == 1 and f"no such process: {2 ** 22}" in result.stderr


@pytest.mark.parametrize("count", [2, 3, 4])
def test_a_pid_in_place_of_the_interval_is_refused(lab, count):
    jobs = [lab.start(compiled(LEAK)).pid for _ in range(count)]
    if jobs[1] <= 60:
        pytest.skip("needs pids above 60, since lower numbers are taken as intervals")
    result = run_tool("-p", *jobs)
    assert result.returncode == 2 and f"-p {jobs[0]},{jobs[1]}" in result.stderr


def test_an_interval_is_still_an_interval():
    """The target does not exist, so an interval that is accepted ends in that error."""
    def stderr(*words):
        result = run_tool("-p", 2 ** 22, *words)
        assert result.returncode == 1 and "no such process" in result.stderr, result.stderr
        return result.stderr

    for words in ([1], [2], [60, 3], [f"{os.getpid()}s"], ["--json", os.getpid()]):
        assert len(stderr(*words).splitlines()) == 1
    assert "not as a pid" in stderr(2 ** 22 + 1)
