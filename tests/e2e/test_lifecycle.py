"""Following a target through threads, fork, exec and exit, and starting one."""
import json
import signal

import pytest

from support.harness import compiled, needs_root, run_tool, stacks
from support.heap import (EXACT, ON_DEMAND, ONE_LEAK, await_probes, fresh_report, functions, leaked, number,
                          pids, start_on_demand, watch_exactly)
from support.processes import state_of
from support.web import wait_for

pytestmark = needs_root


def test_blocks_outlive_the_thread_that_made_them(lab):
    target, watcher = start_on_demand(lab)
    target.step("thread")
    report = watcher.finish()
    assert leaked(report, target.pid) == ONE_LEAK
    assert "run_thread" in functions(report["stacks"][0]) and report["accuracy"]["truncated_stacks"] == 0


def hand_over(target):
    target.send("hand over")
    target.expect("ready")
    wait_for(lambda: state_of(target.pid) == "Z")


def test_a_process_whose_main_thread_has_gone(lab):
    target = lab.start(compiled(ON_DEMAND))
    hand_over(target)
    watcher = watch_exactly(lab, target)
    target.step("leak")
    report = watcher.finish()
    if not leaked(report)[0] and any("may hide" in note for note in report["notes"]):
        pytest.skip("this kernel matches a multi-link by the main thread alone")
    assert leaked(report) == ONE_LEAK


def test_probes_are_renewed_each_time_that_their_thread_goes(lab):
    target, watcher = start_on_demand(lab)
    renewals = set()

    def is_renewed(report):
        return {note for note in report["notes"] if "attached again" in note} - renewals

    for _ in range(2):
        hand_over(target)
        watcher.until(is_renewed)
        watcher.until(lambda report: target.step("leak") and leaked(report)[0])
        renewals |= is_renewed(fresh_report(watcher))


def test_a_new_child_has_its_own_blocks_until_it_exits(lab):
    target, watcher = start_on_demand(lab)
    target.step("hold")
    child = number(target.step("fork"))
    await_probes(watcher, child)
    target.step("release")
    target.step("leak")
    report = fresh_report(watcher)
    assert (leaked(report, child), leaked(report, target.pid)) == (ONE_LEAK, (0, 0))
    assert [stack["count"] for stack in stacks(report, "heap") if stack["pid"] == target.pid] == [1000]

    target.step("exit")
    target.step("leak")
    report = watcher.until(lambda report: child not in pids(report) and leaked(report, target.pid)[0])
    assert leaked(report, child) == (0, 0) and leaked(watcher.finish()) == ONE_LEAK


@pytest.mark.parametrize("flags, expected", [((), ONE_LEAK), (("--no-children",), (0, 0))])
def test_descendants_that_exist_already(lab, flags, expected):
    target = lab.start(compiled(ON_DEMAND))
    target.step("fork")
    grandchild = number(target.step("fork"))
    watcher = watch_exactly(lab, target, *flags)
    target.step("leak")
    report = watcher.finish()
    assert leaked(report) == leaked(report, grandchild) == expected
    assert len(pids(report)) == (1 if flags else 3)


def test_no_children_leaves_out_new_ones_too(lab):
    target, watcher = start_on_demand(lab, "--no-children")
    target.step("fork")
    fresh_report(watcher)
    target.step("leak")
    report = watcher.finish()
    assert (pids(report), leaked(report)) == ({target.pid}, (0, 0))


def test_exec_forgets_the_old_blocks_and_sees_the_new(lab):
    target, watcher = start_on_demand(lab)
    target.step("hold")
    target.send("exec")
    target.expect("ready")
    await_probes(watcher, target.pid)
    target.step("leak")
    report = watcher.finish()
    assert leaked(report) == ONE_LEAK and report["totals"][0]["bytes"] == ONE_LEAK[0]


def test_the_end_of_the_target_gives_a_last_report_of_what_it_held(lab):
    target, watcher = start_on_demand(lab)
    target.step("leak")
    target.send("exit")
    assert leaked(watcher.last_report()) == ONE_LEAK and watcher.wait() == 0


def test_sigterm_gives_a_last_report_and_leaves_the_target_running(lab):
    target, watcher = start_on_demand(lab)
    target.step("leak")
    watcher.process.send_signal(signal.SIGTERM)
    assert leaked(watcher.last_report()) == ONE_LEAK and target.step("leak")


def test_count_ends_the_run(lab):
    result = run_tool("-p", lab.start(compiled(ON_DEMAND)).pid, "--json", 0.1, 3)
    assert result.returncode == 0
    assert [json.loads(line)["schema"] for line in result.stdout.splitlines()] == [1, 1, 1]


@pytest.mark.parametrize("style", ["-c", "--"])
@pytest.mark.parametrize("linking", ["-pie", "-static"])
def test_a_command_is_watched_from_its_first_allocation(style, linking):
    binary = compiled(ON_DEMAND, linking, name=f"on_demand{linking}")
    result = run_tool("--json", *EXACT, style, *([f"'{binary}' leak"] if style == "-c" else [binary, "leak"]))
    assert result.returncode == 0, result.stderr
    report = json.loads(result.stdout.splitlines()[-1])
    assert leaked(report) == ONE_LEAK and "main" in functions(report["stacks"][0])


def test_a_neighbour_never_appears(lab):
    target, watcher = start_on_demand(lab)
    lab.start(compiled(ON_DEMAND)).step("leak")
    report = watcher.finish()
    assert (pids(report), report["stacks"]) == ({target.pid}, [])
