"""Runs each cmocka program, and a short seeded pass of each fuzz target."""
import os
import subprocess

import pytest

from support.harness import BUILD, TESTS


def run(*command):
    result = subprocess.run(command, cwd=TESTS.parent, capture_output=True, text=True, errors="replace",
                            env={**os.environ, "G_SLICE": "always-malloc"}, timeout=600)
    assert result.returncode == 0, (result.stdout + result.stderr)[-6000:]


@pytest.mark.parametrize("name", sorted(path.stem for path in TESTS.glob("unit/test_*.c")))
def test_unit(name):
    run(BUILD / "unit" / name)


@pytest.mark.parametrize("name", sorted(path.stem for path in TESTS.glob("fuzz/fuzz_*.c")))
def test_fuzz(name):
    run("scripts/fuzz.sh", BUILD / "fuzz" / name, "-seed=1", "-runs=20000", "-max_total_time=10")
