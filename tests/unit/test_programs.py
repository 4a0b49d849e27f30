"""Runs each cmocka program, and a short seeded pass of each fuzz target."""
import os
import re
import subprocess

import pytest

from support.harness import BUILD, TESTS, needs_root


def run(*command):
    result = subprocess.run(command, cwd=TESTS.parent, capture_output=True, text=True, errors="replace",
                            env={**os.environ, "G_SLICE": "always-malloc"}, timeout=600)
    assert result.returncode == 0, (result.stdout + result.stderr)[-6000:]
    return result.stdout


@pytest.mark.parametrize("name", sorted(path.stem for path in TESTS.glob("unit/test_*.c")))
def test_unit(name):
    output = run(BUILD / "unit" / name)
    assert "[       OK ]" in output or "[  SKIPPED ]" in output
    if skipped := re.findall(r"\[ RUN      \] (\w+)\n([^[]*)\[  SKIPPED \]", output):
        pytest.skip("; ".join(f"{test}: {why.strip()}" for test, why in skipped))


@needs_root
@pytest.mark.parametrize(
    "name",
    [f"test_{name}" for name in ("tracker", "modes", "diagnosis", "gpu_diagnosis", "owners", "verdict")],
)
def test_the_tracker_and_the_diagnosis_need_no_root_and_no_proc(name):
    """These builds link no other folder. test_layout.py shows that they can read no clock."""
    script = ('mount -t tmpfs none /proc; install -m 755 "$0" /proc/test; '
              'exec setpriv --reuid 65534 --regid 65534 --clear-groups /proc/test')
    assert "[       OK ]" in run("unshare", "--mount", "sh", "-ec", script, BUILD / "pure" / name)


@pytest.mark.parametrize("name", sorted(path.stem for path in TESTS.glob("fuzz/fuzz_*.c")))
def test_fuzz(name):
    run("scripts/fuzz.sh", BUILD / "fuzz" / name, "-seed=1", "-runs=20000", "-max_total_time=10")
