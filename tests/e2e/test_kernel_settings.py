"""NUMA balancing, swap and hugetlb, which only a guest of our own may turn on."""
import contextlib
import re
import subprocess
from pathlib import Path

import pytest

from support.harness import IN_GUEST, MIB, WORKLOADS, compiled, held_at, run_tool

pytestmark = pytest.mark.skipif(not IN_GUEST, reason="needs a guest's own kernel (make vmtest)")
SOURCE = WORKLOADS / "returning_pages.c"
NEW_BYTES = pytest.approx(32 * MIB, rel=0.05)


@contextlib.contextmanager
def setting(name, value):
    path = Path("/proc/sys", name)
    before = path.read_text()
    path.write_text(str(value))
    try:
        yield
    finally:
        path.write_text(before)


def counter(name):
    return int(re.search(rf"^{name} (\d+)", Path("/proc/vmstat").read_text(), re.M)[1])


def watch_leak(lab, step):
    """Without the budget, which could put the faults of so slow a machine in windows."""
    target = lab.start(compiled(SOURCE))
    watcher = lab.watch(target, "--exact", "--layers", "pages", "-o", 0)
    target.step(step)
    watcher.until(lambda report: report["account"]["own_mapping_bytes"] == NEW_BYTES)
    return target, watcher


def check_only_the_leak_is_new(watcher):
    report = watcher.finish()
    assert held_at(report, "pages", SOURCE, "INNOCENT")[0] == 0
    assert held_at(report, "pages", SOURCE, "CULPRIT")[0] == NEW_BYTES
    assert report["account"]["growth_bytes"] == NEW_BYTES
    assert abs(report["account"]["unexplained_bytes"]) < 2 * MIB


def test_numa_balancing_makes_no_page_new(lab):
    assert Path("/sys/devices/system/node/node1").is_dir()
    with setting("kernel/numa_balancing", 1):
        target, watcher = watch_leak(lab, "leak")
        before = counter("numa_hint_faults")
        for _ in range(120):
            if counter("numa_hint_faults") > before + 128 * MIB // 4096:
                break
            target.step("revisit")
        else:
            pytest.fail("the kernel did not balance")
    check_only_the_leak_is_new(watcher)


def test_swapping_in_makes_no_page_new(lab):
    Path("/sys/block/zram0/disksize").write_text("512M")
    subprocess.run("mkswap /dev/zram0 && swapon /dev/zram0", shell=True, check=True)
    try:
        target, watcher = watch_leak(lab, "leak")
        target.step("out")
        swapped_kib = re.search(r"VmSwap:\s+(\d+)", Path(f"/proc/{target.pid}/status").read_text())[1]
        assert int(swapped_kib) > 100 * 1024
        watcher.until(lambda report: report["processes"][0]["rss_bytes"] < 32 * MIB)
        target.step("revisit")
        check_only_the_leak_is_new(watcher)
    finally:
        subprocess.run(["swapoff", "/dev/zram0"], check=True)


def test_hugetlb_pages_are_in_the_account(lab):
    with setting("vm/nr_hugepages", 20):
        check_only_the_leak_is_new(watch_leak(lab, "huge")[1])


def test_system_calls_are_hooked_with_fentry(lab):
    assert re.search(r"ok +system calls +hooked one by one", run_tool("doctor").stdout)
    _, watcher = watch_leak(lab, "leak")
    links = [path.read_text() for path in Path(f"/proc/{watcher.pid}/fdinfo").iterdir()]
    # The kernel's numbers for BPF_TRACE_FENTRY and BPF_TRACE_FEXIT.
    assert {"24", "25"} <= set(re.findall(r"attach_type:\s+(\d+)", "".join(links)))
