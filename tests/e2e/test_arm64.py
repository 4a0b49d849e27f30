"""Whole answers on arm64. `make vmtest-arm64` runs these in a guest, with Debian's Python packages."""
import json
import os

import pytest

from support import gpu, harness
from support.harness import CASES, MIB, SYSTEM_PYTHON, WORKLOADS, compiled, held_at, marked_lines
from support.harness import passes_through, run_tool, stacks

pytestmark = [harness.needs_root, pytest.mark.skipif(
    os.uname().machine != "aarch64", reason="needs arm64 (make vmtest-arm64)")]
JOB = WORKLOADS / "kept_arrays.py"
# An emulated machine is so slow that the budget would put every layer in windows.
UNHURRIED = ["--max-overhead", 100]


def leak_with_holder(watcher):
    def find(report):
        return [finding for finding in report["findings"]
                if finding["kind"] == "leak" and finding["kept_at"] and finding["frames"]]

    return find(watcher.until(find))[0]


def test_a_python_leak_has_its_line_and_holder(lab):
    source = CASES / "two_leaks.py"
    watcher = lab.watch(lab.start(SYSTEM_PYTHON, source), "--record", "/tmp/arm64.rec", *UNHURRIED)
    leak = leak_with_holder(watcher)
    assert (leak["cause"], leak["holder"]) == ("container", "__main__.images")
    assert passes_through(leak, source, "ALLOCATES")
    assert leak["kept_at"]["line"] in marked_lines(source, "CULPRIT")
    assert leak["frames"][-1]["kind"] == "native"
    watcher.finish()


@pytest.mark.parametrize("flags", [[], ["-mbranch-protection=standard"]], ids=["plain", "signed"])
def test_native_stacks_are_whole_without_frame_pointers(lab, flags):
    source = WORKLOADS / "large_blocks.c"
    target = lab.start(compiled(source, *flags))
    watcher = lab.watch(target, "--exact", "-o", 0)
    target.step()
    report = watcher.until(lambda report: report["account"]["growth_bytes"] > 63 * MIB
                           and held_at(report, "pages", source, "TOUCHES")[0] > 60 * MIB)
    assert held_at(report, "heap", source, "CULPRIT") == (64 * MIB, 16)
    assert report["account"]["live_heap_bytes"] == pytest.approx(64 * MIB, rel=0.1)
    [stack] = [stack for stack in stacks(report, "heap") if passes_through(stack, source, "CULPRIT")]
    assert not stack["truncated"] and "__libc_start_main" in str(stack["frames"])


@pytest.mark.parametrize("library", ["numpy", "torch"])
def test_arrays_are_counted_by_line_and_by_variable(lab, library):
    target = lab.start(SYSTEM_PYTHON, JOB, library)
    watcher = lab.watch(target, "--exact", "-o", 0, "--layers", "tensor" if library == "torch" else "heap")
    target.step()
    watcher.until(
        lambda report: (
            held_at(report, "tensor" if library == "torch" else "heap", JOB, "CULPRIT")[0]
            == pytest.approx(64 * MIB, rel=0.01)
        )
    )
    watcher.finish()
    result = run_tool("census", "-p", target.pid, "--json")
    [census] = json.loads(result.stdout)["census"]
    owners = {owner["name"]: owner["host_bytes"] for owner in census["owners"]}
    assert owners["__main__.kept"] == pytest.approx(64 * MIB, rel=0.05)


def test_driver_memory_of_a_gpu_that_shares_the_hosts(lab):
    """On the test doubles."""
    target = lab.start(gpu.DOUBLES / "cuda-driver", "load", "init", env=gpu.environment(lab))
    watcher = gpu.watch(lab, target, GPU_DOUBLE_QUIRK="shared")
    target.step("keep")
    report = gpu.settles(
        watcher, lambda report: [account["driver_bytes"] for account in report["gpu_accounts"]], [4 * MIB]
    )
    assert report["gpu_accounts"][0]["shares_host_memory"]
