"""Stepping between exact, sampled and windowed. How fast that is belongs to the benchmark."""
import pytest

from support.harness import MIB, SYSTEM_PYTHON, WORKLOADS, compiled, held_at, needs_root, passes_through
from support.harness import run_tool, stacks

pytestmark = needs_root
SOURCE = WORKLOADS / "changing_pace.c"


def in_mode(mode):
    return lambda report: report["accuracy"]["mode"] == mode


def test_a_hot_job_is_windowed_and_followed_again_once_it_calms(lab):
    target = lab.start(compiled(SOURCE))
    watcher = lab.watch(target, "-o", 0)
    assert watcher.report()["accuracy"]["mode"] == "exact"

    target.step("hot")
    report = watcher.until(in_mode("windowed"))
    assert report["processes"][0]["mode"] == "windowed"
    assert report["accuracy"]["overhead_pct"] > 0
    assert all(stack["estimated"] for stack in stacks(report, "heap"))

    target.step("calm")
    watcher.until(in_mode("exact"))
    target.step("large")
    report = watcher.finish()
    assert held_at(report, "heap", SOURCE, "LARGE") == (24 * MIB, 24)
    assert any("quiet enough" in note for note in report["notes"])


def test_past_the_limit_of_blocks_sampled_bytes_are_within_a_tenth(lab):
    target = lab.start(compiled(SOURCE))
    # The limit leaves room for the sampled blocks, so that the rate stays at its first step.
    watcher = lab.watch(target, "--exact", "--max-blocks", 200_000, "-o", 0)
    for _ in range(10):
        target.step("fill")
    watcher.until(in_mode("sampled"))
    target.step("keep")
    report = watcher.finish()

    assert any("--max-blocks" in note for note in report["notes"])
    assert held_at(report, "heap", SOURCE, "LARGE") == (24 * MIB, 24)
    for marker, size in (("SMALL", 96), ("MEDIUM", 3072)):
        (stack,) = [stack for stack in stacks(report, "heap") if passes_through(stack, SOURCE, marker)]
        assert stack["estimated"] and 0 < stack["error_bytes"] < MIB
        assert stack["bytes"] == pytest.approx(24 * MIB, rel=0.1)
        assert stack["count"] == pytest.approx(24 * MIB / size, rel=0.1)


def test_hooks_on_every_system_call_are_admitted(lab):
    if "one hook for all" not in run_tool("doctor").stdout:
        pytest.skip("this kernel lets us hook system calls one by one")
    target = lab.start(SYSTEM_PYTHON, "-c", "import os; print('ready', flush=True)\nwhile 1: os.getppid()")
    watcher = lab.watch(target, "--max-overhead", 0.5)
    report = watcher.until(lambda report: any("over budget" in note for note in report["notes"]))
    assert report["accuracy"]["overhead_pct"] > 0.5
