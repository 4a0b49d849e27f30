"""`memleak-gpu doctor` on this machine, and on what it cannot watch."""
import re
import subprocess

import pytest

from support.containers import TENANT
from support.harness import CASES, SYSTEM_PYTHON, TOOL, compiled, needs_root, run_tool

pytestmark = needs_root


def checks(result):
    """(mark, text) by subject. Whatever does not work must come with a fix."""
    lines = result.stdout.splitlines()
    found = {}
    for line, following in zip(lines, lines[1:]):
        if match := re.fullmatch(r"  (ok|-|warn|FAIL) +(\S.*?)  +(\S.*)", line):
            found[match[2]] = match[1], match[3]
            assert ("fix: " in following) == (match[1] in ("warn", "FAIL")), line
    return found


def test_a_working_machine_passes():
    result = run_tool("doctor")
    found = checks(result)
    assert (result.returncode, result.stderr) == (0, "")
    assert [found[subject][0] for subject in ("privileges", "BTF", "uprobes", "page faults")] == ["ok"] * 4
    assert {"lockdown", "attach mode", "cgroups", "NVIDIA driver", "NVML"} <= set(found)


@pytest.mark.parametrize("wrapper, subject, fix", [
    (["setpriv", "--bounding-set=-all", "--inh-caps=-all"], "privileges", "sudo"),
    (["unshare", "--mount", "sh", "-c", 'mount -t tmpfs none /sys/kernel/btf && exec "$@"', "-"],
     "BTF", "CONFIG_"),
], ids=["no privilege", "no BTF"])
def test_what_is_broken_is_named(wrapper, subject, fix):
    result = subprocess.run([*wrapper, TOOL, "doctor"], capture_output=True, text=True)
    assert result.returncode == 1
    assert [name for name, (mark, _) in checks(result).items() if mark == "FAIL"] == [subject]
    assert fix in result.stdout


def test_a_stripped_static_program_has_no_allocator(lab):
    plain = lab.start(compiled(TENANT))
    stripped = lab.start(compiled(TENANT, "-static", "-s", name="tenant-stripped"))
    found = checks(run_tool("doctor", "-p", plain.pid))
    assert found["allocator"][1].startswith("glibc in libc.so.6")
    assert (found["free lists"][0], found["Python"][0]) == ("ok", "-")
    assert checks(run_tool("doctor", "-p", stripped.pid))["allocator"][0] == "warn"


def test_a_pytorch_job_is_recognised(lab):
    job = lab.start(SYSTEM_PYTHON, CASES / "autograd_sum.py")
    found = checks(run_tool("doctor", "-p", job.pid))
    assert found["Python"][1].startswith("CPython 3.")
    assert found["framework"][1].startswith("PyTorch in libc10")


def test_a_missing_process_gets_one_line():
    result = run_tool("doctor", "-p", 1 << 22)
    assert (result.returncode, result.stdout) == (1, "")
    assert "no such process" in result.stderr
