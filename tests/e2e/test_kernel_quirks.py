"""What only some kernels do. `make vmtest` runs these where this machine's does not."""
import contextlib
import re
from pathlib import Path

import pytest

from support.harness import WORKLOADS, compiled, needs_root

pytestmark = needs_root


def program_counts(watcher, field):
    """A counter of the kernel's, for each of the tool's programs."""
    counts = []
    for info in Path(f"/proc/{watcher.pid}/fdinfo").iterdir():
        with contextlib.suppress(FileNotFoundError):
            counts += map(int, re.findall(rf"^{field}:\s*(\d+)", info.read_text(), re.MULTILINE))
    return counts


def test_hooks_that_the_kernel_skipped_are_lost_events(lab):
    target = lab.start(compiled(WORKLOADS / "preempted_calls.c"))
    watcher = lab.watch(target, "--exact", "--layers", "mmap")
    target.step()
    skipped = sum(program_counts(watcher, "recursion_misses"))
    if not skipped:
        pytest.skip("this kernel preempted no hook; that needs fentry, and preempt=full")
    report = watcher.finish()
    assert report["accuracy"]["lost_events"] >= skipped
    assert any("skipped a hook" in note for note in report["notes"])
