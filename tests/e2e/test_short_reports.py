"""Text that leads with the answer, --brief, and the formats of other tools."""
import json
import pickle
import re
import signal
import subprocess
import tempfile

import pytest

from support import gpu
from support.environments import env_packages, env_python
from support.harness import (
    BUILD,
    CASES,
    MIB,
    SYSTEM_PYTHON,
    TESTS,
    TOOL,
    WORKLOADS,
    compiled,
    needs_root,
    run_tool,
)
from support.web import exported, python_frame, server_night, server_report


@needs_root
def test_the_demo_fits_in_40_lines_of_a_pipe_unless_more_is_asked_for(lab):
    recording, demo = lab.folder / "demo.rec", TESTS.parent / "examples/leaky_server.py"
    target = lab.spawn(SYSTEM_PYTHON, demo)
    watcher = lab.watch(target, "--record", recording)
    watcher.until(lambda report: any(finding["kept_at"] for finding in report["findings"]))
    watcher.finish()
    lines = run_tool("report", recording).stdout.splitlines()
    assert lines[1].startswith("leak: ") and len(lines) < 40, "\n".join(lines)
    assert len(run_tool("report", recording, "-T", 10).stdout.splitlines()) > len(lines)


def minute_of_log(lab, *command):
    """What a pipe gets from twelve reports at the default interval, with none of the job's own lines."""
    tool = lab.spawn(TOOL, 5, 12, "--", "sh", "-c", 'exec "$@" >/dev/null', "-", *command,
                     env={"TMPDIR": str(lab.folder), "OMP_NUM_THREADS": "1", "HF_HUB_DISABLE_TELEMETRY": "1",
                          "PATH": "/usr/bin:/bin"})
    for _ in range(12):
        tool.expect("[")
    tool.expect("--top")
    return "".join(tool.output)


@needs_root
def test_a_minute_of_a_healthy_trainer_is_60_lines_and_its_imports_are_no_finding(lab):
    text = minute_of_log(lab, env_python("ml"), TESTS / "score/jobs/hf_trainer.py", "plain")
    assert len(text.splitlines()) <= 60 and "leak:" not in text, text
    assert (
        not re.search(r"^plateau: .* from hf_trainer.py:[67],", text, re.MULTILINE)
        and "Nothing to fix" not in text
    )


@needs_root
def test_a_minute_of_two_leaks_is_150_lines_and_explains_each_once(lab):
    text = minute_of_log(lab, SYSTEM_PYTHON, CASES / "two_leaks.py")
    assert len(text.splitlines()) <= 150, text
    assert [text.count(f"next   `__main__.{name}` grows at") for name in ("images", "audit")] == [1, 1], text
    assert len(re.findall(r"^\[.*\] host .*; leak: .*more finding", text, re.MULTILINE)) >= 4


@needs_root
@pytest.mark.parametrize("option", [["--top", 3], ["--layers", "heap,pages"], ["-v"]])
def test_the_full_report_comes_back_on_request(lab, option):
    tool = lab.spawn(TOOL, "-p", lab.start(SYSTEM_PYTHON, CASES / "two_leaks.py").pid, *option, 1)
    for _ in range(2):
        tool.expect("pages: ")
        tool.expect("Mode ")
    tool.process.send_signal(signal.SIGINT)
    assert not tool.wait()


def test_the_ranking_has_no_byte_twice_and_agrees_with_a_leak_that_only_windows_saw(tmp_path):
    def row(layer, line, mib, **more):
        return {
            "layer": layer,
            "pid": 812,
            "bytes": mib * MIB,
            "count": 1,
            "frames": [python_frame("f", line)],
            **more,
        }

    report = {**server_report(1), "totals": [], "stacks": [
        row("heap", 1, 100), row("tensor", 1, 100), row("pages", 2, 100, kind="heap"), row("mmap", 3, 900),
        row("pages", 4, 40, kind="python_arena"), row("pages", 5, 500, kind="file"),
        row("tensor", 6, 2, device=0, windowed=True)]}
    report["findings"] = [{**row("tensor", 6, 84, device=0), "kind": "leak", "message": "It grows."}]
    text = exported(tmp_path, "text", [report]).read_text().split("since attach:\n")[-1]
    assert re.findall(r"(\S+) MiB .*train.py:(\d)", text) == [("100", "1"), ("~82.0", "6"), ("40.0", "4")]


@needs_root
def test_a_containers_climb_that_is_only_page_cache_is_called_that(lab, host):
    script = ("print('ready', flush=True); input(); f = open(path, 'wb'); "
              "[f.write(bytes(1 << 20)) for _ in range(200)]")
    with tempfile.NamedTemporaryFile(dir=BUILD) as file:
        target = lab.start(
            *host.cgroup.command(SYSTEM_PYTHON, "-c", f"path = {file.name!r}; {script}; input()")
        )
        watcher = lab.tool("--cgroup", host.cgroup.path, 0.5)
        assert not any("page cache" in note for note in watcher.report()["notes"])
        target.send()
        report = watcher.until(
            lambda later: any("that is only page cache" in note for note in later["notes"])
        )
    assert not report["findings"]


def steady_leak(step):
    report = server_report(20)
    leak, forecast, _ = report["findings"]
    leak.update(bytes=step * 5 * MIB, growth_bytes_per_s=MIB * (1 + step % 3 / 4), message=f"at step {step}")
    forecast["seconds_to_limit"] = 3700 - 5 * step
    # A verdict may lapse for a report.
    return {**report, "elapsed_s": 5.0 * step,
            "findings": [leak, forecast] if step % 50 and step < 700 else []}


def test_an_hour_of_a_steady_leak_is_brief(tmp_path):
    lines = exported(tmp_path, "text", map(steady_leak, range(3, 721)), "--brief").read_text().splitlines()
    steps = [int(step) for step in re.findall(r"\] leak: at step (\d+)", "\n".join(lines))]
    assert steps == [3, 15, 31, 63, 127, 255, 511] and len(lines) < 30
    assert sum("next: Call .item()." in line for line in lines) == 1
    assert sum("ended" in line for line in lines) == 2 and "no leak found" in lines[-1]


@needs_root
def test_a_script_for_bcc_reads_our_text(lab):
    target = lab.start(compiled(WORKLOADS / "large_blocks.c"))
    tool = lab.spawn(TOOL, "--format", "bcc", "--perf-max-stack-depth", 127,
                     "--wa-missing-free", "--exact", "-o", 0, "-p", target.pid, 0.2)
    assert re.fullmatch(r"\[\d\d:\d\d:\d\d\] Top 10 stacks with outstanding allocations:", tool.expect("["))
    target.step()
    tool.expect(f"\t{64 * MIB} bytes in 16 allocations from stack")
    tool.expect("\t\tmain [large_blocks]")


def test_a_diff_leads_with_the_largest_change(tmp_path):
    exported(tmp_path, "text", server_night())
    first, *_ = run_tool("diff", tmp_path / "saved.json").stdout.splitlines()
    assert first == "Largest change: +285 MiB in the heap layer, at /app/train.py:13 in score"


@needs_root
@pytest.mark.parametrize("expandable", [False, True], ids=["segments", "expandable"])
def test_pytorch_reads_a_snapshot_that_equals_its_own_on_test_doubles(lab, expandable):
    target = gpu.start_pytorch(lab, WORKLOADS / "cuda_tensors.py",
                               PYTORCH_CUDA_ALLOC_CONF=f"expandable_segments:{expandable}")
    for command in "hold", "scatter":
        target.step(command)
    target.send("blocks")
    theirs = json.loads(target.expect("blocks").split(" ", 1)[1])
    path, recording = lab.folder / "snapshot.pickle", lab.folder / "job.rec"
    result = run_tool("-p", target.pid, "--format", "torch-snapshot", "--output", path,
                      "--record", recording, 1, 2,
                      env=gpu.environment(lab))
    assert result.returncode == 0, result.stderr
    ours = [[segment["device"], segment["address"], segment["total_size"], segment["allocated_size"],
             [[block["address"], block["size"], block["state"]] for block in segment["blocks"]]]
            for segment in pickle.loads(path.read_bytes())["segments"]]
    assert sorted(ours) == sorted(theirs) != []
    run_tool("report", recording, "--format", "torch-snapshot", "--output", lab.folder / "again")
    assert (lab.folder / "again").read_bytes() == path.read_bytes()

    viewer = env_packages("torch-cuda") / "torch/cuda/_memory_viz.py"
    summary = subprocess.check_output([env_python("torch-cuda"), "-P", viewer, "stats", path], text=True)
    assert f"segments: {len(theirs)}\n" in summary
    subprocess.run([env_python("torch-cuda"), "-P", viewer, "segment_plot", path,
                    "-o", lab.folder / "plot.html"],
                   check=True)
