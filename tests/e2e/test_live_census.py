"""What a watch gains from the census: owners from before attach, and each finding's own holder and line."""
import re
import urllib.request

import pytest

from support import gpu, harness
from support.harness import CASES, MIB, SYSTEM_PYTHON, TOOL, WORKLOADS, marked_lines
from support.memory import kernel_bytes
from support.web import wait_for

pytestmark = harness.needs_root

FULL = "import time; forgotten = b'x' * (400 << 20); print('ready', flush=True); time.sleep(1e6)"


def leaks_with_lines(count):
    def found(report):
        return [
            finding for finding in report["findings"] if finding["kind"] == "leak" and finding["kept_at"]
        ][count - 1:]

    return found


def test_the_first_reports_name_what_was_there_before_attach(lab):
    target = lab.start(SYSTEM_PYTHON, "-c", FULL)
    refusing, watcher = lab.watch(target, "--no-census"), lab.watch(target)
    first = watcher.until(lambda report: report["census"])["census"][0]["owners"][0]
    assert (first["name"], first["host_bytes"]) == ("__main__.forgotten", pytest.approx(400 * MIB, rel=0.01))
    assert refusing.finish()["census"] == []
    text = lab.spawn(TOOL, "-p", target.pid, 1)
    wait_for(lambda: re.search(r"(?s)400 MiB +`__main__.forgotten`.*No thread ran", "".join(text.output)))


@pytest.mark.rejudged
def test_two_leaks_each_get_their_own_holder_and_line(lab):
    case = CASES / "two_leaks.py"
    report = lab.watch(lab.start(SYSTEM_PYTHON, case)).until(leaks_with_lines(2))
    leaks = [finding for finding in report["findings"] if finding["kind"] == "leak"]
    assert [(leak["holder"], leak["kept_at"]["line"]) for leak in leaks] == \
        list(zip(["__main__.images", "__main__.audit"], sorted(marked_lines(case, "CULPRIT"))))
    images, audit = report["holders"]
    assert images["retained_bytes"] / audit["retained_bytes"] == pytest.approx(10 / 3, rel=0.1)
    assert images["growth_bytes_per_s"] == pytest.approx(leaks[0]["growth_bytes_per_s"], rel=0.25)


@pytest.mark.rejudged
def test_the_line_that_keeps_it_once_in_each_epoch(lab):
    case = WORKLOADS / "epoch_leak.py"
    report = lab.watch(lab.start(SYSTEM_PYTHON, case)).until(leaks_with_lines(1))
    leak, holder = report["findings"][0], report["holders"][0]
    assert (leak["holder"], holder["name"], holder["route"]) == (*["__main__.history"] * 2, "direct")
    assert leak["kept_at"]["file"] == str(case) and {leak["kept_at"]["line"]} == marked_lines(case, "CULPRIT")


def test_a_kill_comes_with_the_last_census(lab, host):
    job = host.cgroup.child("job").create()
    job.limit(4096 * MIB)
    target = lab.start(*job.command(SYSTEM_PYTHON, CASES / "two_leaks.py"))
    watcher = lab.tool("--cgroup", host.cgroup.path, 0.5)
    watcher.until(lambda report: leaks_with_lines(2)(report) and report["census"])
    job.limit(kernel_bytes(target.pid) + 32 * MIB)
    report = watcher.until(lambda report: gpu.findings(report, "oom_kill"))
    kill, = gpu.findings(report, "oom_kill")
    assert [each["name"] for each in kill["owners"][:2]] == ["__main__.images", "__main__.audit"]
    assert kill["holder"] == "__main__.images"


@pytest.mark.rejudged
def test_a_failed_gpu_allocation_comes_with_the_owners_of_that_gpu(lab):
    target = gpu.start_pytorch(lab, CASES / "cuda_training.py", "oom")
    report = gpu.watch(lab, target).until(
        lambda report: any(each["owners"] for each in gpu.findings(report, "gpu_oom"))
    )
    owners = gpu.findings(report, "gpu_oom")[0]["owners"]
    assert any("optimizer" in each["name"] for each in owners) and all(
        each["device_bytes"] for each in owners
    )


def test_metrics_name_owners_without_their_keys(lab):
    script = FULL.replace(
        "b'x' * (400 << 20)", "{'alice': [b'x' * (20 << 20) + bytes(n) for n in range(20)]}"
    )
    watcher = lab.watch(lab.start(SYSTEM_PYTHON, "-c", script), "--listen", "127.0.0.1:0")
    report = watcher.until(lambda report: report["census"])
    assert report["census"][0]["owners"][0]["name"] == "__main__.forgotten['alice']"
    watcher.report()
    with urllib.request.urlopen(re.search(r"http://[\d.:]+", watcher.stderr)[0] + "/metrics") as response:
        metrics = response.read().decode()
    assert (
        re.search(r'owner_bytes\{.*owner="__main__.forgotten",place="host"\} 4\d{8}', metrics)
        and "alice" not in metrics
    )
