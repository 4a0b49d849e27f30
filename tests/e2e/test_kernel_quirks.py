"""What only some kernels do. `make vmtest` runs these where this machine's does not."""
import contextlib
import json
import re
import subprocess
from pathlib import Path

import pytest

from support.harness import WORKLOADS, compiled, needs_root
from support.heap import await_probes, number, program, start_on_demand

pytestmark = needs_root


def counts_of(watcher, field):
    """A number of the kernel's, for each of the tool's programs or maps."""
    counts = []
    for info in Path(f"/proc/{watcher.pid}/fdinfo").iterdir():
        with contextlib.suppress(FileNotFoundError):
            counts += map(int, re.findall(rf"^{field}:\s*(\d+)", info.read_text(), re.MULTILINE))
    return counts


def test_hooks_that_the_kernel_skipped_are_lost_events(lab):
    target = lab.start(compiled(WORKLOADS / "preempted_calls.c"))
    watcher = lab.watch(target, "--exact", "--layers", "mmap")
    target.step()
    skipped = sum(counts_of(watcher, "recursion_misses"))
    if not skipped:
        pytest.skip("this kernel preempted no hook; that needs fentry, and preempt=full")
    report = watcher.finish()
    assert report["accuracy"]["lost_events"] >= skipped
    assert any("did not report some system calls" in note for note in report["notes"])


def heap_bill_ns(watcher, slot):
    """What BPF has billed the process in that slot for the traps of its heap probes."""
    def bpftool(*arguments):
        command = [program("bpftool"), "--json", "map", *map(str, arguments)]
        return json.loads(subprocess.check_output(command))

    ours = counts_of(watcher, "map_id")
    (states,) = [row["id"] for row in bpftool("list") if row["id"] in ours and row["name"] == "states"]
    state = bpftool("lookup", "id", states, "key", slot, 0, 0, 0)["formatted"]["value"]
    return state["sources"][0]["trap_ns"]


def leak_bill_ns(target, watcher, slot):
    before_ns = heap_bill_ns(watcher, slot)
    target.step("leak")
    return heap_bill_ns(watcher, slot) - before_ns


def test_a_return_is_billed_once_however_many_processes_are_probed(lab):
    """Without multi-links, the kernel runs each process's return probe for the returns of all.

    Billing those would about double the third bill. Cold caches add to a bill too, so the least counts.
    """
    target, watcher = start_on_demand(lab)
    bills_ns = []
    for slot in (1, 2, 3):
        await_probes(watcher, number(target.step("fork")))
        bills_ns.append(min(leak_bill_ns(target, watcher, slot) for _ in range(7)))
    assert bills_ns[0] > 0 and bills_ns[2] == pytest.approx(bills_ns[0], rel=0.2)
