"""`check` gives each of its exit codes."""
import json

import pytest

from support import harness
from support.harness import CASES, SYSTEM_PYTHON, TOOL, WORKLOADS, conda_python, run_tool

pytestmark = harness.needs_root
JOB = [SYSTEM_PYTHON, WORKLOADS / "gated_job.py"]
# The arguments, the exit code, and words of the last line.
RUNS = {
    "level": (["--", *JOB, "level", 20], 0, "did not keep growing"),
    "leak": (["--", *JOB, "leak", 20], 3, "kept growing"),
    "tolerated": (["--tolerate", "1G", "--", *JOB, "leak", 20], 0, "under --tolerate"),
    "short": (["--", *JOB, "leak", 3], 4, "let it run longer"),
    "all warm-up": (["--warmup", "15s", "--", *JOB, "leak", 20], 4, "after a warm-up of 15 s"),
    "failed and leaked": (["--", *JOB, "leak", 20, 7], 5, "did not succeed"),
    "crashed early": (["--", *JOB, "crash", 1], 5, "did not succeed"),
    "missing": (["--", "/no/such/program"], 1, "cannot run"),
}


def test_each_exit_code(lab):
    checks = {name: lab.spawn(TOOL, "check", *arguments, cwd=lab.folder)
              for name, (arguments, *_) in RUNS.items()}
    for name, (_, code, words) in RUNS.items():
        assert checks[name].wait() == code, (name, checks[name].stderr)
        assert words in checks[name].stderr.splitlines()[-1], (name, checks[name].stderr)
    checks["leak"].reader.join()
    text = "".join(checks["leak"].output)
    assert text.count("since attach\n") == 1 and "`__main__.kept` grows at gated_job.py" in text


def test_fragmentation_fails_and_imports_do_not(lab):
    holes = lab.start(conda_python("torch"), CASES / "heap_holes.py")
    growing = lab.spawn(TOOL, "check", "--json", "-p", holes.pid, 1, 25)
    script = "import time, torch, pandas; from transformers import Trainer; time.sleep(15)"
    importing = lab.spawn(TOOL, "check", "--json", "--", conda_python("ml"), "-c", script)
    assert (growing.wait(), importing.wait()) == (3, 0), growing.stderr + importing.stderr
    for check in (growing, importing):
        check.reader.join()
        assert not any(finding["kind"] == "leak"
                       for line in check.output for finding in json.loads(line)["findings"])


@pytest.mark.parametrize("arguments, words", [
    (["check"], "no target"), (["check", "-p", 1, "--warmup", "soon"], "bad --warmup"),
    (["check", "-p", 1, "--fail-on-leak"], "does not apply to check"),
    (["-p", 1, "--tolerate", "1M"], "does not apply"),
])
def test_bad_usage(arguments, words):
    result = run_tool(*arguments)
    assert result.returncode == 2 and words in result.stderr
