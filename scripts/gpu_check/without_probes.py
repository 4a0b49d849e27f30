"""Checks of what is read from outside a process. They need neither BPF nor root."""
from __future__ import annotations

import contextlib
import json
import os
import signal
import time
from collections.abc import Iterator

from checker import CASES, VERDICT_S, WORKLOADS, Checker, Child, Report

LOGITS_BYTES = 8 * 32 * 384 * 4  # what cuda_training.py keeps of each step
LEVEL_S = 20


@contextlib.contextmanager
def read(checker: Checker, target: Child) -> Iterator[Child]:
    with checker.spawn("reader", checker.portable / "read-outside", target.pid) as reader:
        yield reader


def segments_of(report: Report) -> list[list[int]]:
    return sorted([cache["ordinal"], *segment] for cache in report["caches"] for segment in cache["segments"])


def compare_segments(checker: Checker, expandable: bool) -> None:
    with checker.python(WORKLOADS / "cuda_tensors.py",
                        PYTORCH_CUDA_ALLOC_CONF=f"expandable_segments:{expandable}") as target:
        target.step("hold")
        target.step("scatter")
        own = sorted(json.loads(target.step("snapshot", "segments")))
        totals = json.loads(target.expect("done")[len("done"):])
        os.kill(target.pid, signal.SIGSTOP)
        with read(checker, target) as reader:
            checker.compare(reader, "allocated and reserved", lambda report: [
                [cache["allocated_bytes"], cache["reserved_bytes"]] for cache in report["caches"]], totals)
            report = checker.compare(reader, f"all {len(own)} segments equal memory_snapshot()",
                                     lambda report: segments_of(report) == own, True)
    nvml_bytes = sum(use["bytes"] for use in report["nvml_uses"] if use["pid"] == target.pid)
    if report["nvml_uses"] and not nvml_bytes:
        checker.count("skip", "NVML lists only the pids of another namespace")
    else:
        checker.judge(nvml_bytes >= sum(reserved for _, reserved in totals),
                      f"NVML's total covers the reserved: {report['nvml_problem'] or nvml_bytes}")


def segments(checker: Checker) -> None:
    """from outside, the allocator of a stopped PyTorch job"""
    compare_segments(checker, expandable=False)


def expandable_segments(checker: Checker) -> None:
    """the same with expandable segments"""
    compare_segments(checker, expandable=True)


def rising_floor(checker: Checker) -> None:
    """from outside, the floor of training that leaks"""
    with checker.python(CASES / "cuda_training.py", "leak") as target, read(checker, target) as reader:
        checker.compare(reader, "the size that piles up",
                        lambda report: report["caches"][0]["piling_block_bytes"], LOGITS_BYTES, VERDICT_S)


def level_floor(checker: Checker) -> None:
    """from outside, the floor of healthy training"""
    with checker.python(CASES / "cuda_training.py", "healthy") as target, read(checker, target) as reader:
        rise = reader.report(time.time() + LEVEL_S)["caches"][0]["rise_bytes_per_s"]
        checker.judge(rise == 0, f"after {LEVEL_S} s it rises by {rise} bytes a second")


CHECKS = [segments, expandable_segments, rising_floor, level_floor]
