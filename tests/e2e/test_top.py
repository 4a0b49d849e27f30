"""`memleak-gpu top` in a real terminal."""
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from support.harness import MIB, SYSTEM_PYTHON, WORKLOADS, needs_root, run_tool
from support.memory import kernel_bytes
from support.processes import patched_files
from support.terminal import Terminal
from support.web import HOSTILE, saved, server_night, wait_for

FULL = "import time; ballast = b'x' * (100 << 20); print('ready', flush=True); time.sleep(1e6)"


@pytest.fixture
def terminal(tmp_path):
    with Terminal(tmp_path) as opened:
        yield opened


def job_rows(screen):
    return re.findall(r"^ *python3 .*", screen, re.M)


def listed_pids(screen):
    return [int(pid) for pid in re.findall(r"^ *python3 +(\d+) ", screen, re.M)]


def check_restored(terminal):
    terminal.until(lambda _: (terminal.value("alternate_on"), terminal.value("cursor_flag")) == ("0", "1"))
    terminal.press("clear; stty -a | tr ' ' '\\n' | grep -cx -e echo -e icanon | sed 's/^/modes /'", "Enter")
    terminal.shows("modes 2")


@needs_root
def test_a_live_cgroup_through_each_key(lab, host, terminal):
    job = host.cgroup.child("job").create()
    job.limit(4096 * MIB)
    leaking = lab.start(*job.command(SYSTEM_PYTHON, WORKLOADS / "late_leak.py"))
    full = lab.start(*job.command(SYSTEM_PYTHON, "-c", FULL))
    terminal.run_tool("top", "--cgroup", host.cgroup.path)
    terminal.until(lambda screen: listed_pids(screen) == [full.pid, leaking.pid])
    leaking.send()
    terminal.until(lambda screen: re.search(rf"{leaking.pid} .* MiB/s .* leak", screen)
                   and listed_pids(screen) == [leaking.pid, full.pid])
    terminal.until(lambda screen: re.search(r"/job .* MiB/s +\d+ min leak", screen))

    terminal.press("s", "s", "s")
    terminal.until(lambda screen: "sort: growth" in screen and listed_pids(screen) == [leaking.pid, full.pid])
    terminal.press("?")
    terminal.shows("take a census")
    terminal.press("Escape")
    terminal.shows("VERDICT")
    terminal.press("p")
    paused = job_rows(terminal.until(lambda screen: "paused" in screen and len(listed_pids(screen)) == 2))
    resident_bytes = kernel_bytes(leaking.pid)
    wait_for(lambda: kernel_bytes(leaking.pid) > resident_bytes + 12 * MIB)
    assert job_rows(terminal.screen()) == paused
    terminal.press("p", "/", str(full.pid), "Enter", "End")
    terminal.until(lambda screen: listed_pids(screen) == [full.pid] and "paused" not in screen)
    terminal.press("c")
    terminal.shows("as counted", "__main__.ballast")
    terminal.press("Escape")
    terminal.shows("VERDICT")
    terminal.press("Escape")
    terminal.until(lambda screen: len(listed_pids(screen)) == 2)

    terminal.press("Home", "Down", "Enter")
    terminal.shows("leak: ", "__main__.kept")
    terminal.tmux("resize-window", "-x", 140, "-y", 200)
    terminal.shows("as counted", "heap: ", "late_leak.py:9")
    terminal.until(lambda screen: "q quit" in screen.splitlines()[199])
    terminal.tmux("resize-window", "-x", 20, "-y", 3)
    terminal.shows("q quit")
    terminal.press("q")
    terminal.tmux("resize-window", "-x", 80, "-y", 24)
    check_restored(terminal)


@needs_root
def test_with_no_target_only_the_chosen_process_is_traced(lab, terminal):
    other, target = (lab.start(SYSTEM_PYTHON, "-c", FULL) for _ in range(2))
    terminal.run_tool("top")
    terminal.shows("none is traced yet", "USER")
    terminal.press("/", f"python3 {target.pid} ", "Enter")
    terminal.until(lambda screen: listed_pids(screen) == [target.pid])
    tool = pid_of_top(terminal)
    assert "map_type" not in subprocess.getoutput(f"cat /proc/{tool}/fdinfo/*")
    terminal.press("Enter")
    terminal.until(lambda screen: "VERDICT" in screen and listed_pids(screen) == [target.pid])
    wait_for(lambda: patched_files(target.pid))
    assert not patched_files(other.pid)
    target.kill()
    terminal.shows("the target has ended", "exited")
    terminal.press("q")
    check_restored(terminal)


def test_a_recording_with_hostile_names(tmp_path, terminal):
    terminal.run_tool("top", saved(tmp_path, server_night("\033]2;owned\a\033[2J" + HOSTILE)))
    screen = terminal.shows("a recording", "100 s in", "0: 9.00 GiB", "3.00 MiB/s", "leak", "\\x1b")
    assert max(map(len, screen.splitlines())) <= 80
    terminal.press("Left")
    terminal.shows("95 s in")
    terminal.press("<", "Right", ">", "Home", "Enter")
    terminal.shows("100 s in", "leak: \\x1b]2;owned")
    assert terminal.value("pane_title") != "owned"


def pid_of_top(terminal):
    shell = terminal.value("pane_pid")
    while (children := Path(f"/proc/{shell}/task/{shell}/children").read_text().split()):
        shell = children[0]
        if Path(f"/proc/{shell}/comm").read_text() == "memleak-gpu\n":
            return int(shell)
    pytest.fail("top is not running")


@pytest.mark.parametrize("number",
                         [signal.SIGINT, signal.SIGTERM, signal.SIGKILL, signal.SIGSEGV, signal.SIGTSTP])
def test_the_terminal_is_put_back_however_it_ends(tmp_path, terminal, number):
    terminal.run_tool("top", saved(tmp_path, server_night()))
    terminal.shows("VERDICT")
    os.kill(pid_of_top(terminal), number)
    check_restored(terminal)
    if number == signal.SIGTSTP:
        terminal.press("fg", "Enter")
        terminal.shows("VERDICT")
        terminal.press("Left")
        terminal.shows("95 s in")


def test_errors_are_shown_once_the_terminal_is_back(terminal):
    terminal.run_tool("top", sys.executable)
    terminal.shows("memleak-gpu: error: ", "shell>")
    result = run_tool("top")
    assert result.returncode == 1 and "needs a terminal" in result.stderr
