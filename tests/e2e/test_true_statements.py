"""What is said of threads that stand still, and of processes that have ended."""
import json
import os
from pathlib import Path

import pytest

from support import censuses
from support.harness import SYSTEM_PYTHON, TOOL, WORKLOADS, compiled, needs_root, run_tool
from support.web import wait_for

pytestmark = needs_root
DOZING_WORKER = """import threading, time
def doze():
    print("ready", flush=True)
    while True: time.sleep(0.001)
threading.Thread(target=doze).start()"""
BECOMES_SLEEP = 'os.execv("/bin/sleep", ["sleep", "1000000"])'


@pytest.mark.parametrize("arguments", [[], ["thread"]], ids=["main", "worker"])
def test_a_c_loop_that_mostly_sleeps_moves(lab, arguments):
    target = lab.start(compiled(WORKLOADS / "brief_sleeps.c"), *arguments)
    for _ in range(5):
        census = censuses.take(target.pid)
        assert not census["still_s"] and not census["threads"]


@pytest.mark.parametrize("script", [DOZING_WORKER, "print('ready', flush=True); sum(range(10 ** 15))"],
                         ids=["dozing", "spinning"])
def test_a_python_thread_that_runs_at_one_line_is_shown_but_not_called_still(lab, script):
    target = lab.start(SYSTEM_PYTHON, "-c", script)

    def threads_text():
        text = run_tool("census", "-p", target.pid).stdout
        return " at <string>:" in text and text

    text = wait_for(threads_text)
    assert "No thread ran" not in text and "Some thread ran" in text


def has_memory_open(pid):
    try:
        return any(os.readlink(link).endswith("/mem") for link in Path(f"/proc/{pid}/fd").iterdir())
    except FileNotFoundError:
        return False


def test_a_job_that_calls_exec_during_its_census_gets_one_of_its_new_program(lab):
    target = lab.start(SYSTEM_PYTHON, "-c", "import os; many = [[n] for n in range(3_000_000)]; "
                       f"print('ready', flush=True); input(); {BECOMES_SLEEP}")
    tool = lab.spawn(TOOL, "census", "-p", target.pid, "--json")
    wait_for(lambda: has_memory_open(tool.pid))
    target.send()
    assert tool.wait() == 0, tool.stderr
    report = json.loads(tool.expect("{"))
    assert [(process["comm"], process["python"]) for process in report["processes"]] == [("sleep", None)]
    assert len(report["census"]) == 1 and any("exec" in note for note in report["notes"])


def test_a_leak_that_an_exec_ended_is_not_said_of_an_ended_process(lab):
    recording = lab.folder / "watch.rec"
    target = lab.start(SYSTEM_PYTHON, "-c", "import os, select; kept = []; print('ready', flush=True)\n"
                       "while not select.select([0], [], [], 0.1)[0]: kept.append(os.urandom(500_000))\n"
                       + BECOMES_SLEEP)
    watcher = lab.watch(target, "--record", recording)
    watcher.until(lambda report: any(finding["kind"] == "leak" for finding in report["findings"]))
    target.send()
    watcher.until(lambda report: any(finding["ended"] for finding in report["findings"]))
    watcher.report()
    watcher.finish()
    text = " ".join(run_tool("report", recording).stdout.split())
    assert "Its process now runs another program." in text and "has ended" not in text
