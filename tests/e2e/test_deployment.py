"""The unit and the DaemonSet: their arguments, and the capabilities that they leave us."""
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from support.harness import TOOL, WORKLOADS, Watcher, compiled, needs_root, passes_through, run_tool, stacks
from support.web import PACKAGING, get, program, served_url, wait_for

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


def shipped_daemonset():
    yaml = pytest.importorskip("yaml", reason="needs python3-yaml")
    daemonset, = [document for document in yaml.safe_load_all((PACKAGING / "daemonset.yaml").read_text())
                  if document["kind"] == "DaemonSet"]
    return daemonset["spec"]["template"]["spec"]


def mount_secret(pod, folder):
    """Lays the pod's secret out as the kubelet does, and returns where the pod would see it."""
    volume, = [volume for volume in pod["volumes"] if "secret" in volume]
    (folder / "..2026").mkdir(parents=True)
    (folder / "..2026" / "token").write_text("0123456789abcdef" * 4)
    (folder / "..2026" / "token").chmod(volume["secret"].get("defaultMode", 0o644))
    (folder / "..data").symlink_to("..2026")
    (folder / "token").symlink_to("..data/token")
    folder.chmod(0o1777)
    return next(mount["mountPath"] for mount in pod["containers"][0]["volumeMounts"]
                if mount["name"] == volume["name"])


@needs_root
@pytest.mark.parametrize("shipped", ["unit", "daemonset"])
def test_as_shipped_only_health_is_served_without_the_token(lab, shipped):
    """With one pid in place of the machine, and our own port and folder."""
    folder = lab.folder / "state"
    if shipped == "unit":
        arguments = re.search(r'MEMLEAK_GPU_OPTIONS=(.*)"', UNIT)[1].split()
        real_folder = "/var/lib/" + re.search(r"^StateDirectory=(.*)", UNIT, re.MULTILINE)[1]
        folder.mkdir()
    else:
        pod = shipped_daemonset()
        arguments, real_folder = pod["containers"][0]["args"], mount_secret(pod, folder)
    arguments = [word.replace(real_folder, str(folder)) for word in arguments]
    arguments[arguments.index("--all")] = f"--pid={lab.start(compiled(LEAK)).pid}"
    arguments[arguments.index("--listen") + 1] = "127.0.0.1:0"
    url = served_url(lab.spawn(*limited_to(CAPABILITIES), TOOL, *arguments[:-1], 0.2))
    wait_for(lambda: get(f"{url}/healthz")[0] == 200)
    assert get(f"{url}/")[0] == 401
    assert get(f"{url}/", Authorization=f"Bearer {(folder / 'token').read_text().strip()}")[0] == 200


def test_the_arguments_of_the_unit_and_the_daemonset_are_understood():
    """With a pid that cannot exist in place of the machine, so that nothing is watched or served."""
    container, = shipped_daemonset()["containers"]
    for arguments in (container["args"], re.search(r'MEMLEAK_GPU_OPTIONS=(.*)"', UNIT)[1].split()):
        arguments[arguments.index("--all")] = f"--pid={2 ** 22}"
        arguments[arguments.index("--listen") + 1] = "127.0.0.1:0"
        result = run_tool(*arguments)
        assert result.returncode == 1 and str(2 ** 22) in result.stderr, result.stderr
