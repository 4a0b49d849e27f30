"""The unit and the DaemonSet: their arguments, and the capabilities that they leave us."""
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from support.harness import TOOL, WORKLOADS, Watcher, compiled, needs_root, passes_through, run_tool, stacks
from support.web import PACKAGING, program

LEAK = WORKLOADS / "named_leak.c"
UNIT = (PACKAGING / "memleak-gpu.service").read_text()
CAPABILITIES = re.search(r"^CapabilityBoundingSet=(.*)", UNIT, re.MULTILINE)[1].split()
LEAST = ["CAP_BPF", "CAP_PERFMON", "CAP_SYS_PTRACE", "CAP_DAC_READ_SEARCH", "CAP_SETUID", "CAP_SETGID"]
NOBODY = 65534


def limited_to(capabilities):
    kept = "".join(f",+{name.removeprefix('CAP_').lower()}" for name in capabilities)
    return [program("setpriv"), "--no-new-privs", "--inh-caps=-all", f"--bounding-set=-all{kept}"]


@pytest.fixture
def private_job(lab):
    """Another user's leaking program, built in a folder that only that user can open."""
    with tempfile.TemporaryDirectory() as folder:
        source = Path(shutil.copy(LEAK, folder))
        binary = shutil.copy(compiled(source, name="private_leak"), folder)
        for path in (folder, source, binary):
            os.chown(path, NOBODY, NOBODY)
            os.chmod(path, 0o700)
        yield lab.start(binary, user=NOBODY, group=NOBODY, extra_groups=[])


@needs_root
@pytest.mark.parametrize("capabilities", [CAPABILITIES, LEAST], ids=["unit", "least"])
def test_these_capabilities_are_enough(lab, private_job, capabilities):
    if capabilities == LEAST and tuple(map(int, re.findall(r"\d+", os.uname().release)[:2])) < (6, 10):
        pytest.skip("uprobes may need CAP_SYS_ADMIN before Linux 6.10")
    watcher = lab.spawn(*limited_to(capabilities), TOOL, "--json", "-p", private_job.pid, 0.5, kind=Watcher)
    report = watcher.until(lambda report: report["findings"] and stacks(report, "heap"))
    finding = report["findings"][0]
    assert finding["kind"] == "leak" and passes_through(finding, LEAK, "CULPRIT")
    assert any("malloc(BLOCK_BYTES)" in (frame["source"] or "") for frame in finding["frames"])
    assert stacks(report, "pages") and report["account"]["live_heap_bytes"] > 0


def test_systemd_accepts_the_unit(tmp_path):
    unit = tmp_path / "memleak-gpu.service"
    unit.write_text(UNIT.replace("ExecStart=memleak-gpu", f"ExecStart={TOOL}"))
    result = subprocess.run([program("systemd-analyze"), "verify", "--man=no", unit],
                            capture_output=True, text=True)
    assert result.returncode == 0 and unit.name not in result.stderr, result.stderr


def test_the_arguments_of_the_unit_and_the_daemonset_are_understood():
    """With a pid that cannot exist in place of the machine, so that nothing is watched or served."""
    yaml = pytest.importorskip("yaml", reason="needs python3-yaml")
    daemonset, = [document for document in yaml.safe_load_all((PACKAGING / "daemonset.yaml").read_text())
                  if document["kind"] == "DaemonSet"]
    container, = daemonset["spec"]["template"]["spec"]["containers"]
    for arguments in (container["args"], re.search(r'MEMLEAK_GPU_OPTIONS=(.*)"', UNIT)[1].split()):
        arguments[arguments.index("--all")] = f"--pid={2 ** 22}"
        arguments[arguments.index("--listen") + 1] = "127.0.0.1:0"
        result = run_tool(*arguments)
        assert result.returncode == 1 and str(2 ** 22) in result.stderr, result.stderr
