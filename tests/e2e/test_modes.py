"""Stepping between exact, sampled and windowed. How fast that is belongs to the benchmark."""
import pytest

from support.harness import MIB, SYSTEM_PYTHON, WORKLOADS, compiled, held_at, needs_root, passes_through
from support.harness import run_tool, stacks
from support.processes import tracepoints_of
from support.verdicts import first_finding, kinds

pytestmark = needs_root
SOURCE, CALLER = WORKLOADS / "changing_pace.c", WORKLOADS / "busy_caller.c"


def in_mode(mode):
    return lambda report: report["accuracy"]["mode"] == mode


def test_a_hot_job_is_windowed_and_followed_again_once_it_calms(lab):
    target = lab.start(compiled(SOURCE))
    # The other layers' modes depend on what the rest of the machine does.
    watcher = lab.watch(target, "-o", 0, "--layers", "heap")
    assert watcher.report()["accuracy"]["mode"] == "exact"

    target.step("hot")
    report = watcher.until(in_mode("windowed"))
    assert report["processes"][0]["mode"] == "windowed"
    assert report["accuracy"]["overhead_pct"] > 0
    report = watcher.until(lambda later: held_at(later, "heap", SOURCE, "HOT")[0])
    assert {stack["estimated"] for stack in stacks(report, "heap")} == {True}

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


def mappings_in(mode):
    return lambda report: report["processes"][0]["layers"]["mmap"]["mode"] == mode


def watch_with_gaps(lab, *arguments):
    target = lab.start(compiled(CALLER, "-ldl"))
    watcher = lab.watch(target, "-o", 0, *arguments)
    target.step("churn")
    report = watcher.until(mappings_in("windowed"))
    assert any("system calls are too frequent" in note for note in report["notes"])
    return target, watcher


@pytest.mark.alone
def test_mappings_are_windowed_and_followed_again_once_calls_calm(lab):
    target, watcher = watch_with_gaps(lab)
    target.step("calm")
    watcher.until(mappings_in("exact"))
    target.step("keep")
    report = watcher.finish()
    assert held_at(report, "mmap", CALLER, "KEEPS") == (4 * MIB, 1)
    assert not held_at(report, "mmap", CALLER, "CHURNS")[0]


@pytest.mark.alone
@pytest.mark.parametrize("caller", ["target", "neighbour"])
def test_hooks_on_every_system_call_are_given_up(lab, caller):
    if "one hook for all" not in run_tool("doctor").stdout:
        pytest.skip("this kernel lets us hook system calls one by one")
    target = lab.start(SYSTEM_PYTHON, "-c", "import os; print('ready', flush=True)\nwhile 1: os.getppid()")
    watcher = lab.watch(target if caller == "target" else lab.start(compiled(SOURCE)))
    watcher.until(mappings_in("windowed"))
    watcher.until(lambda _: "sys_exit" not in tracepoints_of(watcher))
    assert "sched_process_exit" in tracepoints_of(watcher)


@pytest.mark.alone
@pytest.mark.rejudged
@pytest.mark.parametrize("pages", ["small", "huge"])
def test_a_leak_that_takes_a_temporary_s_place_between_windows_is_not_put_on_it(lab, pages):
    target, watcher = watch_with_gaps(lab)
    target.step(f"leak {pages}")
    report, finding = first_finding(watcher, ["leak"], CALLER, "KEEPS", "FILLS")
    assert kinds(report).count("leak") == 1 and "munmap" in finding["advice"]
    report = watcher.finish()
    growth_bytes = report["account"]["growth_bytes"]
    assert report["account"]["own_mapping_bytes"] == pytest.approx(growth_bytes, abs=12 * MIB)
    assert held_at(report, "pages", CALLER, "TEMPORARY")[0] <= 12 * MIB


def test_a_library_that_is_loaded_between_windows_is_noticed(lab):
    library = compiled(CALLER, "-shared", "-fPIC", name="libbusy_caller.so")
    target, watcher = watch_with_gaps(lab, "--layers", "heap,mmap")
    target.step(f"load {library}")

    def names_library(report):
        target.step("call")
        return any(frame["module"] == library.name and frame["function"] == "keep_block"
                   for stack in stacks(report, "heap") for frame in stack["frames"])

    watcher.until(names_library)
