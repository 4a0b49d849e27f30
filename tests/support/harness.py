"""Builds and starts targets, runs the tool on them, and reads its reports."""
import contextlib
import fcntl
import functools
import hashlib
import json
import os
import queue
import signal
import subprocess
import threading
import time
from pathlib import Path

import pytest

TESTS = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("MEMLEAK_BUILD", TESTS.parent / "build"))
TOOL = BUILD / "memleak-gpu"
CASES, WORKLOADS = TESTS / "cases", TESTS / "workloads"
SYSTEM_PYTHON = "/usr/bin/python3"
KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30
# Every wait is for a condition; this only ends a test that would hang.
PATIENCE_S = float(os.environ.get("MEMLEAK_PATIENCE", 180))
TOOL_NICE = -10

IN_GUEST = "memleak_gpu.guest" in Path("/proc/cmdline").read_text().split()

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="loading BPF programs needs root")


@contextlib.contextmanager
def locked(folder):
    """Makes the folder, and keeps other tests out of it meanwhile."""
    folder.mkdir(parents=True, exist_ok=True)
    with open(folder / ".lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield folder


@functools.lru_cache(maxsize=None)
def compiled(source, *flags, compiler=None, name=None):
    """Builds a C or C++ file with debug info and without frame pointers.

    Another test may be running the program, so it is never replaced: its folder is named after its inputs.
    """
    compiler = compiler or ("g++" if source.suffix == ".cpp" else "gcc")
    command = [compiler, "-O2", "-g", "-fomit-frame-pointer", "-pthread", str(source), *map(str, flags)]
    inputs = hashlib.sha256(repr(command).encode() + subprocess.check_output([*command, "-E"]))
    with locked(BUILD / "workloads" / inputs.hexdigest()[:12]) as folder:
        output = folder / (name or source.stem)
        if not output.exists():
            subprocess.run([*command, "-o", folder / ".partial"], check=True)
            (folder / ".partial").rename(output)
    return output


def extended(*values, **options):
    """A row of a parametrized test that only scripts/test-all.sh runs."""
    return pytest.param(*values, marks=pytest.mark.extended, **options)


def marked_lines(source, *markers):
    """The numbers of the lines whose comment has one of the markers."""
    lines = {number for number, text in enumerate(source.read_text().splitlines(), 1)
             if any(f"{opener} {marker}" in text for marker in markers for opener in ("#", "/*", "//"))}
    assert lines, f"{source} has no line marked {markers}"
    return lines


def passes_through(entry, source, *markers):
    """Whether a stack or a finding has a frame at a marked line."""
    lines = marked_lines(source, *markers)
    return any(Path(frame["file"] or "").name == source.name and frame["line"] in lines
               for frame in entry["frames"])


def stacks(report, layer):
    return [stack for stack in report["stacks"] if stack["layer"] == layer]


def held_at(report, layer, source, *markers):
    """The bytes and the count of a layer's stacks that pass through a marked line."""
    found = [stack for stack in stacks(report, layer) if passes_through(stack, source, *markers)]
    return sum(stack["bytes"] for stack in found), sum(stack["count"] for stack in found)


def check_ledger(report):
    """Every process and GPU has one account, in which each list of rows sums to the row above it."""
    assert len(report["ledger"]) == len(report["processes"]) + len(report["gpu_accounts"])
    for account in report["ledger"]:
        for whole, rows in [(account, account["pools"]), (account, account["owners"]),
                            *((owner, owner["lines"]) for owner in account["owners"])]:
            sizes = [row["bytes"] for row in rows]
            assert sum(sizes) == whole["bytes"] and min(sizes, default=0) >= 0, account


def run_tool(*arguments, **options):
    return subprocess.run([TOOL, *map(str, arguments)], capture_output=True, text=True,
                          errors="replace", timeout=PATIENCE_S, **options)


class Child:
    """A process whose output is read line by line."""

    def __init__(self, command, log, second_output=None, **options):
        """`second_output` is another file that the process writes lines to."""
        self.log = log
        with open(log, "w") as errors:
            self.process = subprocess.Popen(
                list(map(str, command)), stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=errors,
                text=True, errors="replace", start_new_session=True, **options)
        self.pid = self.process.pid
        self.lines, self.output = queue.Queue(), []
        self.reader = threading.Thread(target=self._read_all, args=[second_output], daemon=True)
        self.reader.start()

    def _read(self, file):
        for line in file:
            self.output.append(line)
            self.lines.put(line.rstrip("\n"))

    def _read_all(self, second_output):
        second_reader = threading.Thread(target=self._read, args=[second_output or ()], daemon=True)
        second_reader.start()
        self._read(self.process.stdout)
        second_reader.join()
        self.lines.put(None)

    @property
    def stderr(self):
        return self.log.read_text(errors="replace")

    def expect(self, prefix):
        """Returns the next line that starts with `prefix`."""
        deadline = time.monotonic() + PATIENCE_S
        while True:
            line = self.lines.get(timeout=PATIENCE_S)
            assert line is not None, f"ended before {prefix!r}: {self.stderr}"
            if line.startswith(prefix):
                return line
            assert time.monotonic() < deadline, f"never printed {prefix!r}: {self.stderr}"

    def send(self, line="go"):
        self.process.stdin.write(line + "\n")
        self.process.stdin.flush()

    def step(self, line="go"):
        """Asks a workload for one step, and returns its `done` line."""
        self.send(line)
        return self.expect("done")

    def wait(self):
        return self.process.wait(PATIENCE_S)

    def kill(self):
        try:
            os.killpg(self.pid, signal.SIGKILL)
        except ProcessLookupError:
            pass
        self.process.wait()


class Watcher(Child):
    """The tool, printing JSON."""

    command_status = 0  # which a test sets if the watched command is to fail

    def __init__(self, command, log, **options):
        """Reports get a pipe of their own if a command shares stdout, since it could write into one."""
        if "--" not in command or "--output" in command:
            super().__init__(command, log, **options)
            return
        reading, writing = os.pipe()
        os.fchmod(writing, 0o666)  # The tool opens it again, perhaps as another user.
        place = command.index("--json")
        super().__init__([*command[:place], "--output", f"/proc/self/fd/{writing}", *command[place:]], log,
                         open(reading, errors="replace"), pass_fds=[writing], **options)
        os.close(writing)

    def report(self):
        report = json.loads(self.expect("{"))
        check_ledger(report)
        return report

    def until(self, condition, timeout_s=PATIENCE_S):
        """The first report from now on that meets the condition."""
        deadline = time.monotonic() + timeout_s
        while not condition(report := self.report()):
            assert time.monotonic() < deadline, f"never happened; last report: {json.dumps(report)[:4000]}"
        return report

    def finish(self):
        """Interrupts the tool unless it has ended, and returns its last report."""
        self.process.send_signal(signal.SIGINT)
        return self.last_report()

    def last_report(self):
        """Waits for the tool to end by itself."""
        lines = list(iter(lambda: self.lines.get(timeout=PATIENCE_S), None))
        self.check_status()
        return json.loads([line for line in lines if line.startswith("{")][-1])

    def check_status(self):
        """Waits for the end. Our own status is 3 only under --fail-on-leak, for a leak in the last report."""
        status = self.wait()
        self.reader.join(PATIENCE_S)
        fails = "--fail-on-leak" in self.process.args and any(
            finding["kind"] == "leak" for finding in self.reports()[-1]["findings"])
        assert status == (self.command_status or (3 if fails else 0)), self.stderr

    def reports(self):
        """All that it has printed so far."""
        return [json.loads(line) for line in list(self.output) if line.startswith("{")]


def favour(pid):
    """Gives the tool a core when it wants one, as on a server that has more cores than busy jobs.

    A verdict waits only so long for its census, and the jobs of other tests would make that late.
    Linux divides the CPU by session or else by thread, so this sets both.
    """
    with contextlib.suppress(OSError):
        os.setpriority(os.PRIO_PROCESS, pid, TOOL_NICE)
    with contextlib.suppress(OSError):
        Path(f"/proc/{pid}/autogroup").write_text(str(TOOL_NICE))


class Lab:
    def __init__(self, folder, records=False):
        """With `records`, each run of the tool makes a recording, which is noted in `recordings`."""
        self.folder, self.children = folder, []
        self.records, self.recordings = records, {}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for child in reversed(self.children):
            child.kill()

    def spawn(self, *command, kind=Child, **options):
        self.children.append(kind(command, self.folder / f"stderr.{len(self.children)}", **options))
        # A command that the tool starts would inherit the favour.
        if command[0] == TOOL and "--" not in command:
            favour(self.children[-1].pid)
        return self.children[-1]

    def start(self, *command, **options):
        """Starts a workload and waits for its `ready` line."""
        child = self.spawn(*command, **options)
        child.expect("ready")
        return child

    def tool(self, *arguments, **options):
        path = self.folder / f"watch.{len(self.children)}.rec"
        recording = ["--record", path] if self.records else []
        watcher = self.spawn(TOOL, "--json", *recording, *arguments, kind=Watcher, **options)
        if self.records:
            self.recordings[watcher] = path
        return watcher

    def watch(self, target, *arguments, interval_s=0.5):
        """Attaches to a workload, and waits until the probes are live."""
        watcher = self.tool("-p", target.pid, *arguments, interval_s)
        watcher.report()
        return watcher
