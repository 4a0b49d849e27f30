"""The checks of gpu-check.sh. Needs only the standard library; the workloads bring PyTorch."""
from __future__ import annotations

import contextlib
import json
import math
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, Callable, Dict, Iterator

WORKLOADS = Path(__file__).resolve().parent.parent / "tests" / "workloads"
MIB, GIB = 1 << 20, 1 << 30
CHECK_LIMIT_S = 70  # six of these stay under 8 minutes
SETTLE_S, VERDICT_S = 10, 40
NVML_TOLERANCE_BYTES = 8 * MIB
BUDGET_PCT = 5
NOT_A_RESULT = "*** TEST DOUBLES, NO GPU: this rehearses the script and is NOT a GPU result ***"

Report = Dict[str, Any]


class Failure(Exception):
    """A check cannot go on."""


class Child:
    def __init__(self, process: subprocess.Popen[str]) -> None:
        assert process.stdin and process.stdout
        self.pid, self.input, self.output = process.pid, process.stdin, process.stdout
        self.start_s = math.inf

    def expect(self, prefix: str) -> str:
        for line in self.output:
            if line.startswith(prefix):
                return line
        raise Failure(f"a process ended before it printed {prefix!r}; its errors are above")

    def step(self, command: str, answer: str = "done") -> str:
        print(command, file=self.input, flush=True)
        return self.expect(answer)[len(answer):] if answer else ""

    def report(self, since_s: float = 0) -> Report:
        """The tool's next report that was made after that Unix time."""
        while True:
            report: Report = json.loads(self.expect("{"))
            self.start_s = min(self.start_s, time.time() - report["elapsed_s"])
            if self.start_s + report["elapsed_s"] >= since_s:
                return report


def total(report: Report, layer: str) -> int:
    return sum(entry["bytes"] for entry in report["totals"] if entry["layer"] == layer)


def account_sum(report: Report, *fields: str) -> int | None:
    values = [account[field] for account in report["gpu_accounts"] for field in fields]
    return None if not values or None in values else sum(values)


def has_finding_at(report: Report, kind: str, source: str, marker: str) -> bool:
    lines = (WORKLOADS / source).read_text().splitlines()
    return any(Path(frame["file"] or "").name == source and marker in lines[frame["line"] - 1]
               for finding in report["findings"] if finding["kind"] == kind for frame in finding["frames"])


class Checker:
    def __init__(self, build: Path, doubles_state: str | None) -> None:
        self.portable = build / "portable"
        self.rehearsal = doubles_state is not None
        self.environment = dict(os.environ)
        if doubles_state:
            doubles = str(build / "doubles")
            self.environment.update(LD_LIBRARY_PATH=doubles, PYTHONPATH=f"{doubles}/site-packages",
                                    GPU_DOUBLE_STATE=doubles_state)
        self.passed = self.failed = 0

    @contextlib.contextmanager
    def spawn(self, *command: object, doubles: bool = True) -> Iterator[Child]:
        with subprocess.Popen([str(word) for word in command], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                              text=True, env=self.environment if doubles else None) as process:
            try:
                yield Child(process)
            finally:
                process.kill()

    @contextlib.contextmanager
    def watch(self, target: Child, *options: str) -> Iterator[Child]:
        with self.spawn(self.portable / "memleak-gpu", "--json", "-p", target.pid, *options, 1) as tool:
            tool.report()
            yield tool

    def judge(self, passed: bool, text: str) -> None:
        print("  ok  " if passed else "  FAIL", text, flush=True)
        self.passed += passed
        self.failed += not passed

    def compare(self, tool: Child, what: str, measure: Callable[[Report], object], expected: object,
                patience_s: float = SETTLE_S) -> Report:
        start_s = time.time()
        report = tool.report(start_s)
        while measure(report) != expected and time.time() < start_s + patience_s:
            report = tool.report()
        self.judge(measure(report) == expected, f"{what}: ours {measure(report)}, expected {expected}")
        if measure(report) != expected:
            print(*(f"       note: {note}\n" for note in report["notes"]), sep="", end="")
        return report

    def driver_calls(self) -> None:
        """CUDA C: each way to allocate, with libcuda loaded after attach"""
        with self.spawn(self.portable / "cuda-driver") as target:
            target.expect("ready")
            with self.watch(target) as tool:
                target.step("load")
                tool.report(time.time() + 1)
                target.step("init")
                pitch = int(target.step("allocate", "pitch"))
                target.expect("done")
                arrays = 16 * MIB + 64 ** 3 + 32 ** 3 + 16 ** 3
                self.compare(tool, "device bytes", lambda report: total(report, "gpu"),
                             5 * GIB + 1 + 28 * MIB + 3000 * pitch + arrays)
                self.compare(tool, "pinned bytes", lambda report: total(report, "pinned"), 42 * MIB)
                for command, held in (("free_all", 0), ("map", 60 * MIB), ("unmap", 20 * MIB),
                                      ("release_retained", 0), ("keep", 4 * MIB), ("reset", 0)):
                    target.step(command)
                    self.compare(tool, f"bytes after {command}",
                                 lambda report: total(report, "gpu") + total(report, "pinned"), held)

    def driver_leak(self) -> None:
        """CUDA C: a late attach, NVML's total, a failed allocation and a leak"""
        with self.spawn(self.portable / "cuda-driver", "load", "init", "keep") as target:
            target.expect("ready")
            with self.watch(target) as tool:
                before = account_sum(tool.report(time.time() + 1), "nvml_bytes")
                self.judge(before is not None, f"NVML's total at attach: {before}")
                for _ in range(50):
                    target.step("keep")

                def agrees(report: Report) -> bool:
                    growth = (account_sum(report, "nvml_bytes") or 0) - (before or 0)
                    return abs(growth - 200 * MIB) <= NVML_TOLERANCE_BYTES

                self.compare(tool, "driver bytes", lambda report: account_sum(report, "driver_bytes"),
                             200 * MIB)
                self.compare(tool, "NVML grew by the same, within 8 MiB", agrees, True)
                self.findings(target, tool, "cuda_driver.c", "/* overflow */", "/* kept */")

    def findings(self, target: Child, tool: Child, source: str, oom_marker: str, leak_marker: str) -> None:
        target.step("overflow")
        self.compare(tool, "gpu_oom at the failing line",
                     lambda report: has_finding_at(report, "gpu_oom", source, oom_marker), True)
        target.step("leak", answer="")
        self.compare(tool, "leak at the leaking line",
                     lambda report: has_finding_at(report, "leak", source, leak_marker), True, VERDICT_S)

    @contextlib.contextmanager
    def pytorch(self, expandable: bool) -> Iterator[tuple[Child, Child]]:
        with self.spawn("env", f"PYTORCH_CUDA_ALLOC_CONF=expandable_segments:{expandable}", sys.executable,
                        WORKLOADS / "cuda_tensors.py") as target:
            target.expect("ready")
            target.step("warm")
            with self.watch(target) as tool:
                yield target, tool

    def compare_totals(self, expandable: bool) -> None:
        with self.pytorch(expandable) as (target, tool):
            for command in ("hold", "spike", "empty_cache"):
                allocated, reserved = map(sum, zip(*json.loads(target.step(command))))
                report = self.compare(tool, f"allocated and reserved after {command}", lambda report: (
                    account_sum(report, "tensor_bytes"), account_sum(report, "tensor_bytes", "cached_bytes")),
                    (allocated, reserved))
            self.judge(account_sum(report, "rest_bytes") is not None,
                       f"NVML's {account_sum(report, 'nvml_bytes')} covers those, "
                       f"with a rest of {account_sum(report, 'rest_bytes')}")

    def tensors(self) -> None:
        """PyTorch: memory_allocated() and memory_reserved()"""
        self.compare_totals(expandable=False)

    def expandable_tensors(self) -> None:
        """PyTorch: the same with expandable segments"""
        self.compare_totals(expandable=True)

    def tensor_leak(self) -> None:
        """PyTorch: a caught OOM and a leak"""
        with self.pytorch(expandable=False) as (target, tool):
            self.findings(target, tool, "cuda_tensors.py", "# OVERFLOW", "# LEAK")

    def slowdown(self) -> None:
        """PyTorch: slowdown of a training loop"""
        device, rounds, seconds = ("cpu", 1, "0.5") if self.rehearsal else ("cuda", 4, "3")
        ratios = []
        with self.spawn(sys.executable, WORKLOADS / "timed_training.py", device, doubles=False) as target:
            target.expect("ready")
            for _ in range(rounds):
                bare = float(target.step(seconds))
                # Short reports, since they pile up in the pipe meanwhile.
                with self.watch(target, "-T", "1") as tool:
                    ratios.append(float(target.step(seconds)) / bare)
                    accuracy = tool.report(time.time())["accuracy"]
        percents = sorted(round(100 * (ratio - 1), 1) for ratio in ratios)
        median = statistics.median(percents)
        text = f"slowdown on {device}: median {median:.1f}% of {percents}; we stated {accuracy}"
        if self.rehearsal:
            print("  not judged:", text)
        else:
            self.judge(median <= BUDGET_PCT, text)

    def run(self) -> None:
        for check in (self.driver_calls, self.driver_leak, self.tensors, self.expandable_tensors,
                      self.tensor_leak, self.slowdown):
            print(check.__doc__, flush=True)
            signal.alarm(0 if self.rehearsal else CHECK_LIMIT_S)
            try:
                check()
            except (Failure, BrokenPipeError) as error:
                self.judge(False, str(error))
            signal.alarm(0)


def give_up(*_: object) -> None:
    raise Failure(f"took more than {CHECK_LIMIT_S} s")


def main() -> int:
    rehearsal = "--doubles" in sys.argv[2:]
    signal.signal(signal.SIGALRM, give_up)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    with tempfile.TemporaryDirectory() as state:
        checker = Checker(Path(sys.argv[1]), state if rehearsal else None)
        if rehearsal:
            print(NOT_A_RESULT, flush=True)
        else:
            subprocess.run([checker.portable / "memleak-gpu", "doctor"], timeout=20)
        checker.run()
    print(f"{checker.passed} checks passed, {checker.failed} failed")
    if rehearsal:
        print(NOT_A_RESULT)
    return 1 if checker.failed else 0


if __name__ == "__main__":
    sys.exit(main())
