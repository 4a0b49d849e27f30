"""Runs workloads and the tool on the test doubles of NVIDIA's libraries. Nothing here touches a GPU."""
import os

from support.harness import BUILD, conda_python

DOUBLES = BUILD / "doubles"
CONTEXT_BYTES = 300 << 20  # as in doubles/double_machine.h


def environment(lab, **extra):
    """Puts the doubles first on the library path, with books of their own for this test."""
    books = lab.folder / "books"
    books.mkdir(exist_ok=True)
    inherited = {name: value for name, value in os.environ.items()
                 if not name.startswith(("CUDA_", "PYTORCH_"))}
    return {**inherited, "LD_LIBRARY_PATH": str(DOUBLES), "GPU_DOUBLE_STATE": str(books), **extra}


def start_pytorch(lab, script, *arguments, **variables):
    """Starts a script on the whole CUDA build of PyTorch, with doubles for all of NVIDIA's libraries."""
    return lab.start(conda_python("torch-cuda"), script, *arguments,
                     env=environment(lab, LD_LIBRARY_PATH=f"{DOUBLES}/torch:{DOUBLES}", **variables))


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
