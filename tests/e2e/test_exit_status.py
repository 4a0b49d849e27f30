"""With a command, we always wait for it, and a failure of its is our exit status."""
import os
import signal

import pytest

from support.harness import SYSTEM_PYTHON, TOOL, WORKLOADS, run_tool
from support.processes import children_of, state_of, watch_of
from support.web import wait_for

# It ends with the status that it is sent.
ASKED = "sh", "-c", "echo ready $$; read status; exit $status"
BOTH_WAYS = pytest.mark.parametrize("probes", [[], ["--no-probes"]], ids=["probes", "no-probes"])


@BOTH_WAYS
@pytest.mark.parametrize("script, status", [("exit 0", 0), ("exit 7", 7), ("kill -KILL $$", 137),
                                            ("kill -TERM $$", 143)])
def test_its_status_is_passed_on(probes, script, status):
    result = run_tool(*probes, "--", "sh", "-c", script)
    assert result.returncode == status, result.stderr
    assert "memory ran out" not in result.stderr


def test_also_if_our_caller_ignores_sigchld():
    result = run_tool("--", "sh", "-c", "exit 7",
                      preexec_fn=lambda: signal.signal(signal.SIGCHLD, signal.SIG_IGN))
    assert result.returncode == 7


def test_check_keeps_its_own_status():
    assert run_tool("check", "--", "sh", "-c", "exit 7").returncode == 5


def test_one_that_cannot_be_run_is_our_failure():
    assert run_tool("--", "/no/such/program").returncode == 1


@pytest.mark.parametrize("status", [0, 7])
@pytest.mark.parametrize("arguments, watch_status", [(["--output", "/dev/full", 0.1], 1),
                                                     (["--record", "/dev/full", 0.1], 1), ([0.1, 1], 0)],
                         ids=["output", "recording", "count"])
def test_it_is_waited_for_after_the_watch_has_ended(lab, arguments, watch_status, status):
    tool = lab.spawn(TOOL, *arguments, "--", *ASKED)
    pid = int(tool.expect("ready").split()[1])
    wait_for(lambda: "waiting for sh to end" in tool.stderr)
    assert tool.process.poll() is None and state_of(pid) != "Z"
    tool.send(str(status))
    assert tool.wait() == (status or watch_status)


def test_a_signal_to_us_alone_ends_the_wait(lab):
    tool = lab.spawn(TOOL, 0.1, 1, "--", *ASKED)
    pid = int(tool.expect("ready").split()[1])
    wait_for(lambda: "waiting for sh to end" in tool.stderr)
    tool.process.terminate()
    assert tool.wait() == 0 and state_of(pid) != "Z"


def test_it_is_waited_for_after_the_watch_has_crashed(lab):
    tool = lab.start(TOOL, "--", *ASKED)
    os.kill(watch_of(tool), signal.SIGKILL)
    wait_for(lambda: "the command runs on unwatched" in tool.stderr)
    tool.send("7")
    assert tool.wait() == 7


@BOTH_WAYS
def test_a_batch_system_may_signal_every_process_in_turn(lab, probes):
    tool = lab.spawn(TOOL, *probes, "--json", 60, "--", SYSTEM_PYTHON, WORKLOADS / "interruptible.py")
    tool.expect("ready")
    watch = watch_of(tool)
    pid, = children_of(watch)
    for answer in ("carrying on", "saved"):
        for each in (tool.pid, watch, pid):
            os.kill(each, signal.SIGTERM)
        assert tool.expect(answer)
    assert tool.expect("{") and tool.wait() == 0


def test_if_we_are_killed_the_watch_ends_and_the_command_runs_on(lab):
    tool = lab.spawn(TOOL, "--", *ASKED)
    pid, watch = int(tool.expect("ready").split()[1]), watch_of(tool)
    tool.process.kill()
    wait_for(lambda: state_of(watch) == "Z")
    assert state_of(pid) != "Z"
