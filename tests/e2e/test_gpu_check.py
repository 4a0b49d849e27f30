"""scripts/gpu-check.sh, as far as it goes without a GPU."""
import os
import re
import subprocess
import venv

import pytest

from support.environments import env_python
from support.harness import BUILD, SYSTEM_PYTHON, TESTS, needs_root

LIMIT_S = 600
NO_CAPABILITIES = "setpriv", "--bounding-set=-all", "--inh-caps=-all"


def gpu_check(*arguments, prefix=(), **variables):
    return subprocess.run([*prefix, TESTS.parent / "scripts/gpu-check.sh", *arguments], capture_output=True,
                          text=True, env={**os.environ, "PYTHON": SYSTEM_PYTHON, **variables},
                          timeout=LIMIT_S)


def rehearse(folder, *checks, prefix=()):
    return gpu_check("--doubles", "--save", folder, *checks, prefix=prefix,
                     PYTHON=str(env_python("torch-cuda")))


def outcomes(result):
    """For each check, the set of its outcomes."""
    return {name: set(re.findall(r"^  (ok|FAIL|skip) ", lines, re.M))
            for name, lines in re.findall(r"^(\w+): .*\n((?:  .*\n)+)", result.stdout, re.M)}


def test_without_a_gpu_it_says_so_and_fails():
    result = gpu_check(CUDA_VISIBLE_DEVICES="")  # hides the GPUs of a machine that has some
    assert (result.returncode, result.stdout) == (1, "")
    assert "no NVIDIA GPU" in result.stderr


@pytest.mark.parametrize("program", ["memleak-gpu", "read-outside", "cuda-driver"])
def test_the_portable_build_needs_only_glibc(program):
    dynamic = subprocess.check_output(["readelf", "-d", BUILD / "portable" / program], text=True)
    needed = set(re.findall(r"NEEDED.*\[(.*?)\.so", dynamic))
    assert "libc" in needed and needed <= {"libc", "libm", "libdl", "librt", "libpthread", "ld-linux-x86-64"}


@needs_root
@pytest.mark.extended
@pytest.mark.alone
def test_a_rehearsal_on_doubles_passes_and_says_that_it_is_no_result(tmp_path):
    """The checks that are left out here repeat test_gpu_training.py and test_gpu_driver.py.

    The script keeps to a time limit, and so it needs the machine.
    """
    passing = ("expandable_segments", "rising_floor", "account", "driver_calls", "driver_leak",
               "compiled_leak", "peak", "remedies")
    result = rehearse(tmp_path, *passing, "jax_leak", "slowdown")
    lines = result.stdout.splitlines()
    assert outcomes(result) == {**dict.fromkeys(passing, {"ok"}), "jax_leak": {"skip"},
                                "slowdown": {"skip"}}, result.stdout + result.stderr
    assert result.returncode == 0
    assert "NOT a GPU result" in lines[0] and "NOT a GPU result" in lines[-1]
    assert (tmp_path / "summary.txt").read_text() == result.stdout
    assert '"gpu_accounts"' in (tmp_path / "account.tool.log").read_text()


@needs_root
def test_where_bpf_is_refused_it_still_reads_from_outside(tmp_path):
    result = rehearse(tmp_path, "training_leak", "segments", prefix=NO_CAPABILITIES)
    assert outcomes(result) == {"training_leak": {"skip"}, "segments": {"ok"}}, result.stdout + result.stderr
    assert "BPF is refused" in result.stdout


@needs_root
def test_one_failed_check_loses_no_other(tmp_path):
    """An interpreter without PyTorch fails the first."""
    venv.create(tmp_path / "empty", symlinks=True)
    result = gpu_check("--doubles", "--save", tmp_path / "saved", "segments", "driver_calls",
                       PYTHON=str(tmp_path / "empty/bin/python"))
    assert outcomes(result) == {"segments": {"FAIL"}, "driver_calls": {"ok"}}, result.stdout + result.stderr
    assert result.returncode == 1
    assert "No module named 'torch'" in (tmp_path / "saved/segments.job.log").read_text()
