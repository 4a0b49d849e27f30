"""The target is never harmed, and the tool leaves nothing behind however it ends.

MEMLEAK_ROUNDS sets how often the tool is started and ended against each busy target.
"""
import contextlib
import ctypes
import os
import random
import re
import shutil
import signal
import struct
import subprocess
import sys
import time
from pathlib import Path

import pytest

from support.go import compiled_go
from support.harness import (PATIENCE_S, SYSTEM_PYTHON, TESTS, TOOL, WORKLOADS, Lab, compiled, held_at,
                             needs_root)
from support.heap import (EXACT, ON_DEMAND, ONE_LEAK, await_probes, fresh_report, leaked, number, pids,
                          start_on_demand, watch_exactly)
from support.processes import held_still, patched_files

pytestmark = needs_root
TRICKS = WORKLOADS / "stack_tricks.c"
# Built so that its symbols do not show that it switches stacks, which keeps its return probes.
DISGUISED = ("-DDISGUISED",)
ROUNDS = int(os.environ.get("MEMLEAK_ROUNDS", 3))
SYS_BPF = 321
NEXT_ID_COMMANDS = {"prog": 11, "map": 12, "link": 31}


def python_with(module):
    if subprocess.run([SYSTEM_PYTHON, "-c", f"import importlib.util as u; exit(not u.find_spec('{module}'))"]
                      ).returncode:
        pytest.skip(f"needs {module} for {SYSTEM_PYTHON}")
    return SYSTEM_PYTHON


@pytest.mark.parametrize("trick", ["seccomp", "longjmp", "signal", "signal on a low stack", "contexts",
                                   "contexts on a high stack", "preempted contexts"])
@pytest.mark.parametrize("flags", [DISGUISED, ()], ids=["return probes", "probes at ret"])
def test_return_probes_survive(lab, trick, flags):
    target = lab.start(compiled(TRICKS, *flags, name="stack_tricks" + "-disguised" * bool(flags)))
    watcher = watch_exactly(lab, target)
    target.step(trick)
    assert leaked(watcher.finish(), source=TRICKS) == ONE_LEAK
    assert target.step(trick)


HIGH_TRICKS = ["signal on a high stack", "preempted contexts on a high stack"]


@pytest.fixture
def own_libc(tmp_path):
    """An environment with a copy of libc, in which no other tracer on this machine has return probes."""
    shutil.copy(subprocess.check_output(["gcc", "-print-file-name=libc.so.6"], text=True).strip(), tmp_path)
    return {**os.environ, "LD_LIBRARY_PATH": str(tmp_path)}


@pytest.mark.parametrize("linking", ["-pie", "-static"])
@pytest.mark.parametrize("trick", HIGH_TRICKS)
def test_an_allocator_entered_again_from_a_higher_stack(lab, own_libc, trick, linking):
    """With an idle child, whose return probes the kernel would arm in the parent too."""
    target = lab.start(compiled(TRICKS, linking, name=f"stack_tricks{linking}"), env=own_libc)
    target.step("fork")
    watcher = watch_exactly(lab, target)
    assert len(pids(watcher.report())) == 2
    target.step(trick)
    assert leaked(watcher.finish(), source=TRICKS) == ONE_LEAK


def test_such_a_program_is_safe_beside_one_that_was_watched_first(lab, own_libc):
    shell = lab.start("sh", "-c", 'echo ready; read _; "$0"; exit', compiled(TRICKS), env=own_libc)
    watcher = watch_exactly(lab, shell)
    shell.send()
    await_probes(watcher, number(shell.expect("ready")))
    shell.step(HIGH_TRICKS[0])
    report = watcher.finish()
    assert leaked(report, source=TRICKS) == ONE_LEAK
    assert any(f"pid {shell.pid} count from" in note for note in report["notes"])
    assert any("interrupted another allocation" in note for note in report["notes"])


def test_return_probes_are_declined_where_we_could_not_tell(lab, own_libc):
    """Only a session can decline its return probe, and only where no other process is probed."""
    target = lab.start(compiled(TRICKS, *DISGUISED, name="stack_tricks-disguised"), env=own_libc)
    watcher = watch_exactly(lab, target, "--verbose")
    if "sessions 1" not in watcher.stderr:
        pytest.skip("needs uprobe sessions (Linux 6.13)")
    target.step(HIGH_TRICKS[0])
    assert leaked(watcher.finish(), source=TRICKS) == ONE_LEAK


def test_a_seccomp_filter_from_before_attach(lab):
    target = lab.start(compiled(TRICKS, *DISGUISED, name="stack_tricks-disguised"))
    target.step("seccomp")
    watcher = watch_exactly(lab, target)
    target.step()
    assert leaked(watcher.finish(), source=TRICKS) == ONE_LEAK


def test_greenlets(lab):
    source = WORKLOADS / "greenlets.py"
    target = lab.start(python_with("greenlet"), source)
    watcher = watch_exactly(lab, target, "-z", 10_000, "-Z", 10_100)
    kept = number(target.step())
    assert leaked(watcher.finish(), source=source)[1] == kept == 400


def test_a_go_program_that_calls_c(lab):
    source = WORKLOADS / "calls_c.go"
    target = lab.start(compiled_go(source, lab.folder))
    watcher = watch_exactly(lab, target)
    calls = number(target.step())
    assert leaked(watcher.finish(), source=source) == (1000 * calls, calls)
    assert target.step()


def bpf_objects(pid):
    """The (kind, id) of what a process holds."""
    found = set()
    for entry in Path(f"/proc/{pid}/fdinfo").iterdir():
        with contextlib.suppress(FileNotFoundError):
            found.update(re.findall(r"^(prog|map|link)_id:\s+(\d+)", entry.read_text(), re.MULTILINE))
    return found


def is_loaded(kind, identifier):
    request = ctypes.create_string_buffer(struct.pack("III", int(identifier) - 1, 0, 0), 12)
    result = ctypes.CDLL(None).syscall(SYS_BPF, NEXT_ID_COMMANDS[kind], request, len(request))
    return result == 0 and struct.unpack("III", request)[1] == int(identifier)


def wait_until_gone(find):
    deadline = time.monotonic() + PATIENCE_S
    while left := find():
        assert time.monotonic() < deadline, f"left behind: {left}"
        time.sleep(0.02)


def end_once(lab, target, folder, flags, delay_s):
    """Kills the tool after `delay_s`, or with None, detaches it. Returns how long it took to attach."""
    started = time.monotonic()
    watcher = lab.tool("-p", target.pid, *flags, 0.2, cwd=folder,
                       env={**os.environ, "TMPDIR": str(folder), "HOME": str(folder)})
    if delay_s is None:
        watcher.report()
        assert "--exact" not in flags or patched_files(target.pid)
    else:
        time.sleep(delay_s)
    attach_s = time.monotonic() - started
    objects = bpf_objects(watcher.pid)
    if delay_s is None:
        assert any(is_loaded(*each) for each in objects)
        watcher.finish()
    else:
        watcher.process.kill()
        assert watcher.wait() == -signal.SIGKILL, watcher.stderr
    wait_until_gone(lambda: [each for each in objects if is_loaded(*each)] or patched_files(target.pid))
    return attach_s


@pytest.mark.parametrize("job", ["threads", "pytorch"])
def test_attach_detach_and_sigkill_leave_nothing(lab, tmp_path, job):
    target = lab.start(*([compiled(WORKLOADS / "same_sums.c")] if job == "threads" else
                         [python_with("torch"), WORKLOADS / "same_losses.py"]))
    expected, chance, folder = target.step(), random.Random(1), tmp_path / "empty"
    folder.mkdir()
    for turn in range(ROUNDS):
        flags = ["--exact"] if turn % 2 == 0 else []
        if turn % 3 == 0:
            attach_s = end_once(lab, target, folder, flags, None)
        else:
            end_once(lab, target, folder, flags, chance.uniform(0, 1.5 * attach_s))
        assert target.step() == expected
    assert not list(folder.iterdir())


def test_a_ring_that_overflows_is_reported_and_makes_no_false_leak(lab):
    target, watcher = start_on_demand(lab)
    target.step("hold")
    watcher.until(lambda report: held_at(report, "heap", ON_DEMAND, "HOLDS")[1] == 1000)
    with held_still(watcher.pid):
        target.step("churn")  # a million events, which no ring of ours holds
        target.step("release")
        target.step("leak")
    report = watcher.until(lambda report: report["accuracy"]["lost_events"])
    for report in (report, fresh_report(watcher), watcher.finish()):
        assert report["totals"][0]["bytes"] == ONE_LEAK[0]
        assert not any(held_at({"stacks": [{**finding, "count": 1}]}, "heap", ON_DEMAND, "HOLDS", "CHURNS")[1]
                       for finding in report["findings"] if finding["kind"] == "leak")


def test_a_target_that_exits_during_attach(lab):
    started = time.monotonic()
    start_on_demand(lab)[1].kill()
    attach_s = time.monotonic() - started
    for share in (0, 0.1, 0.3, 0.5, 0.7, 0.9):
        target = lab.start(compiled(ON_DEMAND))
        watcher = lab.tool("-p", target.pid, *EXACT)
        time.sleep(share * attach_s)
        target.kill()
        status = watcher.wait()
        watcher.reader.join()
        # Either may win the race. Success comes with a report, and failure with its reason.
        assert status == (0 if watcher.reports() else 1), watcher.stderr
        assert status == 0 or re.search("exited|no such", watcher.stderr), watcher.stderr


def start_as(lab, pid):
    """Only for the first process of a pid namespace of our own."""
    assert os.getpid() == 1
    Path("/proc/sys/kernel/ns_last_pid").write_text(str(pid - 1))
    stranger = lab.start(compiled(ON_DEMAND))
    assert stranger.pid == pid
    return stranger


def reuse_pids(lab):
    """Each pid is reused while the tool is stopped, so that it cannot have seen the exit first."""
    target, watcher = start_on_demand(lab)
    child = number(target.step("fork"))
    watcher.until(lambda report: child in pids(report))
    with held_still(watcher.pid):
        target.step("exit")
        stranger = start_as(lab, child)
    fresh_report(watcher)
    stranger.step("leak")
    target.step("leak")
    report = fresh_report(watcher)
    assert (pids(report), leaked(report)) == ({target.pid}, ONE_LEAK)
    assert not patched_files(stranger.pid)

    with held_still(watcher.pid):
        target.kill()
        start_as(lab, target.pid).step("leak")
    assert leaked(watcher.last_report()) == ONE_LEAK


def test_a_reused_pid_is_a_stranger(tmp_path):
    result = subprocess.run(["unshare", "--pid", "--kill-child", "--mount-proc", sys.executable, __file__,
                             tmp_path], env={**os.environ, "PYTHONPATH": str(TESTS)}, capture_output=True,
                            text=True, timeout=2 * PATIENCE_S)
    assert result.returncode == 0, result.stderr


def test_a_reader_that_goes_away_ends_the_tool(lab):
    target = lab.start(compiled(ON_DEMAND))
    pipeline = lab.spawn("bash", "-c", '"$@" | head -n 1; echo "status ${PIPESTATUS[0]}"', "bash", TOOL,
                         "--json", "-p", target.pid, 0.1)
    assert pipeline.expect("status") == "status 0"
    assert target.step("leak") and not patched_files(target.pid)


def test_no_stdout_at_all_is_refused(lab):
    target = lab.start(compiled(ON_DEMAND))
    tool = lab.spawn("sh", "-c", 'exec "$@" >&-', "sh", TOOL, "-p", target.pid, 0.1)
    assert tool.wait() == 1 and re.search("standard output|stdout", tool.stderr), tool.stderr


def test_two_copies_agree_and_one_outlives_the_other(lab):
    target, first = start_on_demand(lab)
    second = watch_exactly(lab, target)
    target.step("leak")
    assert leaked(first.finish()) == ONE_LEAK
    target.step("leak")
    assert leaked(second.finish()) == (2 * ONE_LEAK[0], 2 * ONE_LEAK[1])


if __name__ == "__main__":
    with Lab(Path(sys.argv[1])) as own_lab:
        reuse_pids(own_lab)
