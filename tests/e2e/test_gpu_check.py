"""scripts/gpu-check.sh, as far as it goes without a GPU."""
import os
import re
import subprocess

import pytest

from support.harness import BUILD, PATIENCE_S, SYSTEM_PYTHON, TESTS, conda_env, needs_root


def gpu_check(*arguments, **variables):
    return subprocess.run([TESTS.parent / "scripts/gpu-check.sh", *arguments], capture_output=True, text=True,
                          env={**os.environ, "PYTHON": SYSTEM_PYTHON, **variables}, timeout=4 * PATIENCE_S)


def test_without_a_gpu_it_says_so_and_fails():
    result = gpu_check(CUDA_VISIBLE_DEVICES="")  # hides the GPUs of a machine that has some
    assert (result.returncode, result.stdout) == (1, "")
    assert "no NVIDIA GPU" in result.stderr


@pytest.mark.parametrize("program", ["memleak-gpu", "cuda-driver"])
def test_the_portable_build_needs_only_glibc(program):
    dynamic = subprocess.check_output(["readelf", "-d", BUILD / "portable" / program], text=True)
    needed = set(re.findall(r"NEEDED.*\[(.*?)\.so", dynamic))
    assert "libc" in needed and needed <= {"libc", "libm", "ld-linux-x86-64"}


@needs_root
def test_a_rehearsal_on_doubles_passes_and_says_that_it_is_no_result():
    conda_env("libtorch-cuda")
    result = gpu_check("--doubles")
    lines = result.stdout.splitlines()
    assert result.returncode == 0, result.stdout + result.stderr
    assert "NOT a GPU result" in lines[0] and "NOT a GPU result" in lines[-1]
    assert lines[-2] == "23 checks passed, 0 failed"
