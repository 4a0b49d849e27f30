"""With default settings, each program in tests/cases gets its right first finding."""
import pytest

from support import harness
from support.harness import CASES, MIB, SYSTEM_PYTHON
from support.verdicts import first_finding, kinds, never_leaks

pytestmark = [harness.needs_root, pytest.mark.rejudged]
MARKERS = ("CULPRIT", "ALLOCATES", "FAULTS")
# Under Debian's PyTorch the heap of heap_holes.py is laid out so that it hardly grows.
ENVIRONMENTS = {"keras_loop.py": "tensorflow", "heap_holes.py": "torch", "kept_features.py": "torch"}


def start(lab, name, *arguments):
    source = CASES / name
    if source.suffix == ".c":
        return lab.start(harness.compiled(source, "-lz", name=f"case_{source.stem}"))
    python = harness.conda_python(ENVIRONMENTS[name]) if name in ENVIRONMENTS else SYSTEM_PYTHON
    return lab.start(python, source, *arguments)


def watch_together(lab, *names):
    """Verdicts take time rather than CPU, so cases that mostly sleep are watched side by side."""
    targets = [start(lab, name) for name in names]
    return [lab.watch(target) for target in targets]


def check_growth(watcher, name, kind, advice):
    report, finding = first_finding(watcher, [kind], CASES / name, *MARKERS)
    assert finding["growth_bytes_per_s"] > 0
    assert advice in finding["advice"]
    watcher.until(lambda later: abs(later["account"]["unexplained_bytes"])
                  <= later["account"]["growth_bytes"] / 10)
    return report, finding


# Each with words that its advice must have.
LEAKS = {
    "autograd_sum.py": ".item()",
    "kept_batches.py": "Shared memory",
    "small_objects.py": "list",
    "numpy_views.py": ".copy()",
    "method_cache.py": "cache",
    "imap_backlog.py": "queue",
    "raw_mmap.c": "munmap",
    "unjoined_threads.c": "Join or detach",
    "deflate_streams.c": "Free",
}


@pytest.mark.parametrize("names", [list(LEAKS)[:2], list(LEAKS)[2:]], ids=["torch", "plain"])
def test_a_leak_is_one_finding_at_a_marked_line(lab, names):
    for name, watcher in zip(names, watch_together(lab, *names)):
        report, _ = check_growth(watcher, name, "leak", LEAKS[name])
        assert kinds(report).count("leak") == 1, (name, report["findings"])


@pytest.mark.parametrize("name, advice", [("keras_loop.py", "clear_session"), ("hot_churn.c", "Free"),
                                          ("kept_features.py", "detach")])
def test_a_leak_in_a_job_too_hot_to_count(lab, name, advice):
    check_growth(lab.watch(start(lab, name)), name, "leak", advice)


def test_holes_in_the_heap(lab):
    watcher = lab.watch(start(lab, "heap_holes.py"))
    _, finding = check_growth(watcher, "heap_holes.py", "fragmentation", "malloc_trim")
    assert "would return" in finding["evidence"]


def test_copies_in_forked_workers(lab):
    target = start(lab, "dataloader_cow.py")
    _, finding = check_growth(lab.watch(target), "dataloader_cow.py", "copy_on_write", "NumPy")
    assert finding["pid"] != target.pid


def test_memory_that_comes_and_goes_is_a_peak(lab):
    prefetch, reload = watch_together(lab, "prefetch_peak.py", "model_reload.py")
    _, peak = first_finding(prefetch, ["peak"], CASES / "prefetch_peak.py", *MARKERS)
    assert peak["bytes"] == pytest.approx(600 * MIB, rel=0.15)
    _, peak = first_finding(reload, ["peak", "plateau"], CASES / "model_reload.py", *MARKERS)
    assert "stays resident" in peak["evidence"]


def test_steady_training_is_no_leak(lab):
    targets = [start(lab, "steady_training.py", model) for model in ("mlp", "transformer")]
    for watcher in [lab.watch(target) for target in targets]:
        assert not never_leaks(watcher)["still_watching"]
