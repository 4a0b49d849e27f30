"""--standby: no probes while memory is level, and still a line for what grows or is killed."""
import json
import signal

import pytest

from support import gpu
from support.containers import TENANT
from support.harness import CASES, MIB, SYSTEM_PYTHON, WORKLOADS, compiled, needs_root, passes_through
from support.processes import held_still, patched_files, tracepoints_of
from support.verdicts import check_rejudged

pytestmark = needs_root
LATE_LEAK, TRAINING = WORKLOADS / "late_leak.py", CASES / "cuda_training.py"
DEAR_HOOKS = {"page_fault_user", "page_fault_kernel", "sys_enter", "sys_exit"}


def awake(report):
    return [process["pid"] for process in report["processes"] if not process["on_standby"]]


def is_untouched(watcher, *jobs):
    return not DEAR_HOOKS & set(tracepoints_of(watcher)) and not any(patched_files(job.pid) for job in jobs)


@pytest.mark.rejudged
def test_only_the_job_that_grows_is_probed_and_only_until_it_is_explained(lab, host):
    level, leaking = (lab.start(*host.cgroup.command(SYSTEM_PYTHON, LATE_LEAK)) for _ in range(2))
    watcher = lab.tool("--standby", "--cgroup", host.cgroup.path, 0.5)
    report = watcher.until(lambda report: report["elapsed_s"] > 2 and is_untouched(watcher, level, leaking))
    assert len(report["processes"]) == 2 and not awake(report)
    assert any(note.startswith("every process is on standby") for note in report["notes"])
    assert report["accuracy"]["stacks"] == 0

    leaking.send()
    report = watcher.until(lambda report: gpu.findings(report, "leak"))
    assert awake(report) == [leaking.pid] and not patched_files(level.pid)
    assert any(f"all processes but python3 (pid {leaking.pid}) are on" in note for note in report["notes"])

    rested = watcher.until(lambda report: not awake(report) and is_untouched(watcher, level, leaking))
    later = watcher.until(lambda report: report["account"]["growth_bytes"]
                          > rested["account"]["growth_bytes"] + 24 * MIB)
    (before,), (leak,) = gpu.findings(rested, "leak"), gpu.findings(later, "leak")
    assert not awake(later) and passes_through(leak, LATE_LEAK, "CULPRIT")
    assert (leak["cause"], leak["holder"]) == ("container", "__main__.kept")
    grown_bytes = later["account"]["growth_bytes"] - rested["account"]["growth_bytes"]
    assert leak["bytes"] - before["bytes"] == pytest.approx(grown_bytes, rel=0.3)
    assert "before --standby" in leak["evidence"]
    check_rejudged(watcher, lab.recordings.pop(watcher))


def test_a_kill_gets_its_line_even_before_a_verdict(lab, host):
    job = host.cgroup.child("job").create()
    job.limit(256 * MIB)
    tenant = lab.start(*job.command(compiled(TENANT)))
    watcher = lab.tool("--standby", "--cgroup", host.cgroup.path, 0.5)
    assert not awake(watcher.report())
    watcher.until(lambda report: tenant.step("16") and any(
        passes_through(stack, TENANT, "CULPRIT") for stack in report["stacks"]))
    tenant.send("5000")
    kill, = gpu.findings(watcher.until(lambda report: gpu.findings(report, "oom_kill")), "oom_kill")
    assert not any(gpu.findings(report, "leak") for report in watcher.reports())
    assert tenant.wait() == -signal.SIGKILL
    assert passes_through(kill, TENANT, "CULPRIT"), json.dumps(kill)


def test_a_kill_on_standby_says_why_it_has_no_line(lab, host):
    job = host.cgroup.child("job").create()
    job.limit(8 * MIB)
    tenant = lab.start(*job.command(compiled(TENANT)))
    watcher = lab.tool("--standby", "--cgroup", host.cgroup.path, 3)
    watcher.report()
    # The tool is held, so that it cannot wake the job however slowly that grows.
    with held_still(watcher.pid):
        tenant.send("1000")
        assert tenant.wait() == -signal.SIGKILL
    kill, = gpu.findings(watcher.until(lambda report: gpu.findings(report, "oom_kill")), "oom_kill")
    assert kill["pid"] == tenant.pid and "--standby had no probes" in kill["advice"]


def test_a_gpus_failure_gets_its_line_on_standby_on_test_doubles(lab):
    job = gpu.start_pytorch(lab, TRAINING, "oom")
    watcher = lab.tool("--standby", "-p", job.pid, 0.5, env=gpu.environment(lab))
    failure, = gpu.findings(watcher.until(lambda report: gpu.findings(report, "gpu_oom")), "gpu_oom")
    assert passes_through(failure, TRAINING, "FAULTS oom")


@pytest.mark.rejudged
def test_a_rising_floor_wakes_a_gpu_job_on_test_doubles(lab):
    job = gpu.start_pytorch(lab, TRAINING, "leak")
    watcher = lab.tool("--standby", "-p", job.pid, 0.5, env=gpu.environment(lab))
    report = watcher.until(lambda report: gpu.findings(report, "leak") and not awake(report))
    leak, = gpu.findings(report, "leak")
    assert passes_through(leak, TRAINING, "ALLOCATES leak") and leak["holder"] == "__main__.kept_logits"
