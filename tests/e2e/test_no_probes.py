"""Watching with no BPF: as an ordinary user, on a kernel that refuses it, or on request."""
import ctypes
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from support import gpu, harness
from support.environments import env_python
from support.harness import CASES, MIB, SYSTEM_PYTHON, TOOL, Watcher, marked_lines, run_tool
from support.users import NOBODY, as_user, give, shared_server  # noqa: F401
from support.verdicts import kinds, never_leaks

pytestmark = harness.needs_root
TWO_LEAKS, TRAINING = CASES / "two_leaks.py", CASES / "cuda_training.py"
YAMA = Path("/proc/sys/kernel/yama/ptrace_scope")
PR_SET_PTRACER = 0x59616d61


def as_nobody(lab, server, *arguments, **options):
    """The user may have no way to the build folder."""
    tool = shutil.copy(TOOL, server)
    return lab.spawn(tool, "--json", *arguments, kind=Watcher, cwd=server, **as_user(NOBODY), **options)


def allow_any_reader():
    """Under Yama, only a parent could otherwise read a process of the same user."""
    ctypes.CDLL(None).prctl(PR_SET_PTRACER, ctypes.c_ulong(-1), 0, 0, 0)


def kept_lines(report):
    return {finding["holder"]: finding["kept_at"]["line"] for finding in report["findings"]
            if finding["kind"] == "leak" and finding["kept_at"]}


def check_two_leaks(watcher, why):
    report = watcher.until(lambda report: len(kept_lines(report)) == 2)
    assert list(kept_lines(report)) == ["__main__.images", "__main__.audit"]
    assert list(kept_lines(report).values()) == sorted(marked_lines(TWO_LEAKS, "CULPRIT"))
    first = report["findings"][0]
    assert (first["cause"], first["frames"]) == ("container", [])
    assert "kept at two_leaks.py" in first["message"] and "process's memory rose" in first["evidence"]
    assert report["no_probes"] and report["accuracy"]["overhead_pct"] == 0
    assert [why in note for note in report["notes"] if "no probes" in note] == [True]
    watcher.until(lambda later: later["account"]["live_heap_bytes"] > 0.9 * later["account"]["growth_bytes"])


@pytest.mark.parametrize("uid", [0, NOBODY], ids=["root", "user"])
def test_the_system_calls_of_rhel_8_are_enough(lab, server, uid):
    launcher = shutil.copy(harness.compiled(harness.WORKLOADS / "old_system_calls.c"), server)
    watcher = lab.spawn(launcher, shutil.copy(TOOL, server), "--json", 0.5, "--", SYSTEM_PYTHON,
                        shutil.copy(TWO_LEAKS, server), kind=Watcher, cwd=server, **as_user(uid))
    check_two_leaks(watcher, "no BPF")
    assert "# CULPRIT" in watcher.report()["findings"][0]["kept_at"]["source"]


def test_an_ordinary_user_gets_each_leak_with_its_holder(lab, server):
    watcher = as_nobody(lab, server, 0.5, "--", SYSTEM_PYTHON, shutil.copy(TWO_LEAKS, server))
    check_two_leaks(watcher, "sudo")


@pytest.mark.skipif(not os.uname().release.startswith("5.10."),
                    reason="needs Linux 5.10, so it runs only in a guest (make vmtest)")
def test_root_on_an_old_kernel_gets_the_same(lab):
    check_two_leaks(lab.watch(lab.start(SYSTEM_PYTHON, TWO_LEAKS)), "too old")


def test_an_ordinary_user_gets_a_leak_of_gpu_tensors(lab, server):
    doubles = shutil.copytree(gpu.DOUBLES, server / "doubles")
    variables = gpu.environment(lab, LD_LIBRARY_PATH=f"{doubles}/torch:{doubles}", HOME=str(server / "home"),
                                GPU_DOUBLE_STATE=str(server / "home"))
    target = lab.start(env_python("torch-cuda"), shutil.copy(TRAINING, server), "leak", env=variables,
                       preexec_fn=allow_any_reader, cwd=server, **as_user(NOBODY))
    watcher = as_nobody(lab, server, "-p", target.pid, 0.5, env=variables)
    harness.favour(watcher.pid)
    report = watcher.until(kept_lines)
    assert kept_lines(report) == {"__main__.kept_logits": min(marked_lines(TRAINING, "CULPRIT leak"))}
    assert (report["findings"][0]["layer"], report["findings"][0]["device"]) == ("tensor", 0)
    account, = report["gpu_accounts"]
    assert account["tensor_bytes"] > report["findings"][0]["bytes"] and account["driver_bytes"] is None


@pytest.mark.rejudged
def test_slow_imports_of_pure_python_are_start_up(lab):
    for number in range(400):
        part = lab.folder / f"part_{number}.py"
        part.write_text("import time\ntable = b'x' * 400_000\ntime.sleep(0.2)\n")
    script = "print('ready', flush=True)\nfor number in range(400): __import__(f'part_{number}')"
    watcher = lab.watch(lab.start(SYSTEM_PYTHON, "-c", script, cwd=lab.folder), "--no-probes")
    finding = watcher.until(lambda report: report["findings"])["findings"][0]
    assert (finding["kind"], finding["cause"]) == ("growth", "start_up")


@pytest.mark.rejudged
def test_healthy_jobs_get_no_leak_and_others_get_their_cause(lab):
    commands = [["steady_training.py", "mlp"], ["epoch_buffer.py"], ["unclosed_workers.py"], ["gc_cycles.py"]]
    steady, epochs, workers, cycles = (lab.watch(lab.start(SYSTEM_PYTHON, CASES / name, *rest), "--no-probes")
                                       for name, *rest in commands)
    for watcher, cause in (workers, "processes"), (cycles, "uncollected_cycles"):
        watcher.until(lambda report: [finding["cause"] for finding in report["findings"][:1]] == [cause])
    assert "growth" in kinds(epochs.until(lambda report: report["findings"]))
    never_leaks(epochs)
    never_leaks(steady)


def test_forks_execs_and_exits_are_followed(lab):
    script = ("import os, sys; print('ready', flush=True); input()\n"
              "if not os.fork(): data = b'x' * (64 << 20); input(); os.execlp('head', 'head', '-1')\n"
              "os.wait()")
    target = lab.start(SYSTEM_PYTHON, "-c", script)
    watcher = lab.watch(target, "--no-probes", interval_s=0.2)
    target.send()
    report = watcher.until(lambda report: report["account"]["growth_bytes"] > 60 * MIB)
    assert report["account"]["growth_bytes"] < 72 * MIB and len(report["processes"]) == 2
    target.send()
    watcher.until(lambda report: [process["python"] for process in report["processes"]][1:] == [None]
                  and report["account"]["growth_bytes"] < 8 * MIB)
    target.send()
    assert all(process["exited"] for process in watcher.last_report()["processes"])


def test_a_command_that_ends_at_once_ends_the_watch():
    result = run_tool("--no-probes", "--", "true")
    assert result.returncode == 0 and "there are no probes" in result.stdout


@pytest.mark.parametrize("option", [["--exact"], ["--layers", "pages"], ["-a"]])
def test_what_needs_probes_is_still_refused(server, option):
    command = [shutil.copy(TOOL, server), *option, "--", "true"]
    result = subprocess.run(command, capture_output=True, text=True, **as_user(NOBODY))
    assert (result.returncode, result.stdout) == (1, "") and "no privilege to load BPF" in result.stderr
    result = run_tool("--no-probes", *command[1:])
    assert result.returncode == 2 and "needs probes" in result.stderr


@pytest.mark.skipif("overlay" not in Path("/proc/filesystems").read_text(), reason="needs overlayfs")
def test_an_ordinary_user_finds_python_on_an_overlay(lab, server):
    """As in a container, where stat() and /proc may give one file different numbers."""
    script = ('mount -t tmpfs none "$0" && mkdir "$0/low" "$0/top" && cp "$1" "$0/low/python3" && '
              'mount -t overlay -o "lowerdir=$0/low:/usr/lib" none "$0/top" && shift && exec "$@"')
    folder = give(server / "home", NOBODY)
    watcher = lab.spawn("unshare", "--mount", "sh", "-c", script, folder, os.path.realpath(SYSTEM_PYTHON),
                        "setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups",
                        shutil.copy(TOOL, server), "--json", 0.2, "--",
                        folder / "top/python3", "-c", "input()",
                        kind=Watcher)
    assert watcher.until(lambda report: report["processes"][0]["python"])["no_probes"]


@pytest.mark.skipif(not harness.IN_GUEST,
                    reason="changes a setting of the kernel, so it runs only in a guest (make vmtest)")
def test_yama_is_named_and_the_verdict_still_comes(lab, server):
    before = YAMA.read_text()
    YAMA.write_text("1")
    try:
        target = lab.start(SYSTEM_PYTHON, shutil.copy(TWO_LEAKS, server), **as_user(NOBODY))
        report = as_nobody(lab, server, "-p", target.pid, 0.5).until(lambda report: "leak" in kinds(report))
    finally:
        YAMA.write_text(before)
    assert any("kernel.yama.ptrace_scope is 1" in note for note in report["notes"])
