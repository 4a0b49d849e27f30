"""Runs workloads and the tool on the test doubles of NVIDIA's libraries. Nothing here touches a GPU."""
import os

import pytest

from support.environments import env_python
from support.harness import BUILD

DOUBLES = BUILD / "doubles"
CONTEXT_BYTES = 300 << 20  # as in doubles/double_machine.h
OTHER_RELEASES = "2.1", "2.5", "2.7", "conda"
every_release = pytest.mark.parametrize("release", [
    pytest.param(None, id="newest"),
    *(pytest.param(release, marks=pytest.mark.extended) for release in OTHER_RELEASES)])


def environment(lab, **extra):
    """Puts the doubles first on the library path, with books of their own for this test."""
    books = lab.folder / "books"
    books.mkdir(exist_ok=True)
    inherited = {name: value for name, value in os.environ.items()
                 if not name.startswith(("CUDA_", "PYTORCH_"))}
    return {**inherited, "LD_LIBRARY_PATH": str(DOUBLES), "GPU_DOUBLE_STATE": str(books), **extra}


def pytorch_environment(lab, release=None, **extra):
    """The same, with doubles for all of NVIDIA's libraries that PyTorch links to."""
    folder = f"torch-{release}" if release else "torch"
    return environment(lab, **{"LD_LIBRARY_PATH": f"{DOUBLES / folder}:{DOUBLES}", **extra})


def pytorch_python(release=None):
    return env_python(f"torch-cuda-{release}" if release else "torch-cuda")


def start_pytorch(lab, script, *arguments, release=None, **variables):
    """Starts a script on the whole CUDA build of PyTorch: the newest wheel, or one of OTHER_RELEASES."""
    return lab.start(pytorch_python(release), script, *arguments,
                     env=pytorch_environment(lab, release, **variables))


def watch(lab, target, *arguments, **variables):
    """Attaches with the double of NVML, and lists every stack however young."""
    watcher = lab.tool("-p", target.pid, "-o", 0, "-T", 1000, *arguments, 0.2,
                       env=environment(lab, **variables))
    watcher.report()
    return watcher


def settles(watcher, measure, expected):
    """Waits for the measure of a report to be as expected, and returns that report."""
    seen = []
    try:
        return watcher.until(lambda report: seen.append(measure(report)) or seen[-1] == expected)
    except AssertionError as error:
        raise AssertionError(f"expected {expected}, last saw {seen[-1:]}: {watcher.stderr}") from error


def total(report, layer):
    return sum(entry["bytes"] for entry in report["totals"] if entry["layer"] == layer)


def findings(report, kind):
    return [finding for finding in report["findings"] if finding["kind"] == kind]
