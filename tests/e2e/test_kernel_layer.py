"""The kernel's own memory by stack."""
import json
import os
import re
import subprocess
from pathlib import Path

import pytest

from support import harness
from support.harness import BUILD, CASES, IN_GUEST, MIB, SYSTEM_PYTHON, WORKLOADS, held_at, passes_through
from support.harness import run_tool, stacks
from support.verdicts import check_rejudged, never_leaks

pytestmark = harness.needs_root
CALLS = WORKLOADS / "kernel_calls.py"
KERNEL_ADDRESS = re.compile(r"ffff[0-9a-f]{12}|\b18446\d{15}")
in_guest = pytest.mark.skipif(not IN_GUEST, reason="needs a guest's own kernel (make vmtest)")


def kernel_functions(entry):
    return [frame["function"] for frame in entry["frames"] if frame["kind"] == "kernel"]


def leak_with_line(watcher):
    report = watcher.until(lambda report: any(
        finding["kind"] == "leak" and finding["frames"] for finding in report["findings"]))
    [leak] = [finding for finding in report["findings"] if finding["kind"] == "leak"]
    assert leak["cause"] == "kernel"
    return report, leak


def start_in_cgroup(lab, host, *command):
    """Other tests' kernel memory would be in the counters of a cgroup that they share."""
    return lab.start(*host.cgroup.command(SYSTEM_PYTHON, *command))


def test_unread_sockets_are_one_leak_from_python_into_the_kernel(lab, host):
    source = CASES / "unread_sockets.py"
    target = start_in_cgroup(lab, host, source)
    watcher = lab.watch(target, "--record", lab.folder / "run.rec")
    assert "kernel" not in [total["layer"] for total in watcher.reports()[0]["totals"]]
    report, leak = leak_with_line(watcher)
    assert leak["pid"] == target.pid and passes_through(leak, source, "ALLOCATES")
    assert "unix_stream_sendmsg" in kernel_functions(leak)
    order = [frame["kind"] for frame in leak["frames"]]
    assert order.index("python") > order.index("native") > max(
        at for at, kind in enumerate(order) if kind == "kernel")
    watcher.until(lambda later: re.search(r"has \d+ open sockets", str(later["findings"])))

    owner = report["ledger"][0]["owners"][0]
    assert owner["name"] == "kernel memory" and owner["bytes"] >= leak["bytes"] / 2
    assert owner["lines"][0]["frame"]["line"] in harness.marked_lines(source, "ALLOCATES")
    assert not KERNEL_ADDRESS.search(json.dumps(report))
    assert {frame["offset"] for frame in leak["frames"] if frame["kind"] == "kernel"} <= {0, None}
    check_rejudged(watcher, lab.folder / "run.rec")


def test_known_bytes_are_measured_and_freed_and_caches_are_left_out(lab):
    target = lab.start(SYSTEM_PYTHON, CALLS)
    watcher = lab.watch(target, "--layers", "kernel", "--exact", "-o", 0, "-T", 1000)
    target.step("look up absent files")
    target.step("fill pipes")
    report = watcher.until(lambda report: held_at(report, "kernel", CALLS, "PIPES")[0] > 116 * MIB)
    assert held_at(watcher.report(), "kernel", CALLS, "PIPES")[0] == pytest.approx(128 * MIB, rel=0.1)
    assert held_at(report, "kernel", CALLS, "DENTRIES")[0] < MIB
    assert all(stack["estimated"] for stack in stacks(report, "kernel"))
    target.step("close pipes")
    watcher.until(lambda report: held_at(report, "kernel", CALLS, "PIPES")[0] < MIB)


def test_a_job_that_only_passes_messages_has_no_leak(lab, host):
    target = start_in_cgroup(lab, host, CALLS)
    watcher = lab.watch(target, "--layers", "pages,kernel")
    target.send("pass messages")
    assert "kernel" in never_leaks(watcher)["processes"][0]["layers"]


def test_over_budget_the_hooks_rest_and_a_leak_still_gets_its_line(lab, host):
    target = start_in_cgroup(lab, host, CALLS)
    # The hooks are charged for the whole machine, so on a busy one the first window may be the only one.
    target.send("pass messages and leak")
    watcher = lab.watch(target, "--layers", "kernel")
    watcher.until(lambda report: report["processes"][0]["layers"]["kernel"]["mode"] == "windowed")
    _, leak = leak_with_line(watcher)
    assert passes_through(leak, CALLS, "PIPES")


@in_guest
def test_a_drivers_leak_is_measured_within_a_tenth(lab):
    module = BUILD / "modules" / os.uname().release / "leaky_driver.ko"
    if not module.exists():
        pytest.skip("make vmtest builds the module, for x86-64")
    steps, step_bytes = Path("/sys/module/leaky_driver/parameters/steps"), 256 << 10

    def held(report, function):
        return sum(
            stack["bytes"] for stack in stacks(report, "kernel") if function in kernel_functions(stack)
        )

    recording = lab.folder / "all.rec"
    watcher = lab.tool(
        "--all", "--layers", "kernel", "--exact", "-o", 0, "-T", 1000, "--record", recording, 0.5
    )
    watcher.report()
    subprocess.run(["busybox", "insmod", module, "steps=400"], check=True)
    _, leak = leak_with_line(watcher)
    assert leak["pid"] is None and "no job" in leak["advice"]
    assert "leaky_driver" in [frame["module"] for frame in leak["frames"]]
    watcher.until(lambda _: int(steps.read_text()) == 0)
    ended_s = watcher.report()["elapsed_s"]
    report = watcher.until(lambda report: report["elapsed_s"] > ended_s + 2)
    measured = {name: held(report, name) / (400 * step_bytes) for name in ("leak_objects", "leak_pages")}
    print(f"measured over leaked: {measured}")
    assert list(measured.values()) == pytest.approx([1, 1], rel=0.1)
    assert held(report, "use_and_free") < MIB
    watcher.finish()
    for form in "text", "html", "folded":
        result = run_tool("report", recording, "--format", form)
        assert (
            result.returncode == 0
            and "leak_pages" in result.stdout
            and not KERNEL_ADDRESS.search(result.stdout)
        )


@in_guest
def test_hidden_addresses_are_named_as_the_obstacle(lab):
    target, restriction = lab.start(SYSTEM_PYTHON, CALLS), Path("/proc/sys/kernel/kptr_restrict")
    before = restriction.read_text()
    restriction.write_text("2")
    try:
        result = run_tool("-p", target.pid, "--layers", "kernel", 1, 1)
    finally:
        restriction.write_text(before)
    assert result.returncode and "kernel.kptr_restrict" in result.stderr
