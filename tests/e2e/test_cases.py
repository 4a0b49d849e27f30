"""With default settings, each program in tests/cases gets its right first finding."""
import os

import pytest

from support import harness
from support.environments import env_python
from support.harness import CASES, MIB, SYSTEM_PYTHON
from support.verdicts import SETTLED_S, first_finding, kinds, never_leaks

pytestmark = [harness.needs_root, pytest.mark.rejudged]
MARKERS = ("CULPRIT", "ALLOCATES", "FAULTS")
# Under Debian's PyTorch the heap of heap_holes.py is laid out so that it hardly grows.
ENVIRONMENTS = {"keras_loop.py": "tensorflow", "heap_holes.py": "torch", "kept_features.py": "torch",
                "kept_loss.py": "ml", "arrow_columns.py": "ml", "jax_recompile.py": "ml",
                "flat_pandas.py": "ml", "onednn_shapes.py": "torch", "arrow_pool_idle.py": "ml",
                "profiler_left_on.py": "torch", "hook_cycles.py": "torch",
                "filling_shuffle.py": "tensorflow"}


def start(lab, name, *arguments):
    source = CASES / name
    if source.suffix == ".c":
        return lab.start(harness.compiled(source, "-lz", name=f"case_{source.stem}"))
    python = env_python(ENVIRONMENTS[name]) if name in ENVIRONMENTS else SYSTEM_PYTHON
    return lab.start(python, source, *arguments, env={**os.environ, "TMPDIR": str(lab.folder)})


def watch_together(lab, *names):
    """Verdicts take time rather than CPU, so cases that mostly sleep are watched side by side."""
    return [lab.watch(start(lab, name)) for name in names]


def check_growth(watcher, name, kind, cause, holder, advice):
    """On a busy machine the evidence for a cause may come after the verdict, but no wrong cause may."""
    def is_explained(report):
        finding = report["findings"][0]
        if not cause:
            return True
        assert finding["cause"] in (cause, None), (name, finding["message"], finding["evidence"])
        return finding["cause"] == cause and bool(finding["holder"]) >= bool(holder)

    report, _ = first_finding(watcher, [kind], CASES / name, *MARKERS)
    if not is_explained(report):
        report = watcher.until(lambda later: later["findings"] and is_explained(later))
    finding = report["findings"][0]
    assert finding["kind"] == kind and finding["cause"] == cause, (name, finding)
    assert finding["growth_bytes_per_s"] > 0 and advice in finding["advice"], (name, finding)
    if holder:
        # A pool's queue may be named as a part of it.
        variable = finding["holder"].removesuffix("._inqueue")
        assert variable.endswith(holder), (name, finding["holder"])
        assert cause == "allocator" or f"`{finding['holder']}`" in finding["advice"]
    else:
        assert finding["holder"] is None, (name, finding)
    watcher.until(lambda later: abs(later["account"]["unexplained_bytes"])
                  <= max(later["account"]["growth_bytes"] / 10, MIB))
    return report, finding


def check_keeper(watcher, name, route):
    """The holder's route to the memory, and the line that fills it."""
    report = watcher.until(lambda later: later["findings"] and later["findings"][0]["kept_at"])
    leak, holder = report["findings"][0], report["holders"][0]
    assert (holder["name"], holder["route"]) == (leak["holder"], route), name
    assert leak["kept_at"]["file"] == str(CASES / name)
    assert leak["kept_at"]["line"] in harness.marked_lines(CASES / name, "CULPRIT")


# Each with its cause, the end of its holder's name, and words that its advice must have.
LEAKS = {
    "autograd_sum.py": ("autograd_graph", ".total", "autograd_sum.py:24. Keep its .item()"),
    "kept_batches.py": ("container", ".seen", "Shared memory"),
    "forward_hooks.py": ("container", "._forward_hooks", "handle.remove()"),
    "small_objects.py": ("container", ".fresh_blocks", "small_objects.py:15"),
    "numpy_views.py": ("view", ".openings", ".copy()"),
    "method_cache.py": ("container", ".version", "maxsize"),
    "imap_backlog.py": ("container", ".pool", "Bound the queue"),
    "raw_mmap.c": (None, None, "munmap"),
    "unjoined_threads.c": ("threads", None, "Join or detach"),
    "deflate_streams.c": ("unreferenced", None, "Free"),
    "main_thread_gone.c": ("unreferenced", None, "Free"),
    "arrow_columns.py": ("container", ".kept", "arrow_columns.py:12"),
    "gc_cycles.py": ("uncollected_cycles", None, "gc.collect()"),
    "unclosed_workers.py": ("processes", None, "join"),
    "del_local.py": ("container", ".outputs", "del_local.py:12"),
    "pool_beside_leak.py": ("unreferenced", None, "library's own function"),
    "exit_handlers.py": ("native_owner", None, "atexit"),
    "array_cycles.py": ("unreferenced", None, "array of objects"),
    "padded_table.c": ("native_owner", None, "bound the structure"),
    "uncancelled_tasks.py": ("container", "._waiters", "Cancel each one"),
    "mapped_table.c": ("native_owner", None, "bound the structure"),
    "finalize_self.py": ("container", "._registry", "no bound method"),
}
ROUTES = {"autograd_sum.py": "autograd_graph", "forward_hooks.py": "direct", "numpy_views.py": "view",
          "finalize_self.py": "direct"}


@pytest.mark.parametrize("name", LEAKS)
def test_a_leak_is_one_finding_with_its_cause_at_a_marked_line(lab, name):
    watcher = lab.watch(start(lab, name))
    report, _ = check_growth(watcher, name, "leak", *LEAKS[name])
    assert kinds(report).count("leak") == 1, report["findings"]
    if name in ROUTES:
        check_keeper(watcher, name, ROUTES[name])


@pytest.mark.parametrize("mode, cause, advice", [("hidden", "unreferenced", "autograd graph"),
                                                 ("visible", "uncollected_cycles", "gc.collect()")])
def test_a_collection_is_advised_only_for_a_cycle_that_the_collector_sees(lab, mode, cause, advice):
    check_growth(lab.watch(start(lab, "hook_cycles.py", mode)), "hook_cycles.py", "leak", cause, None, advice)


@pytest.mark.parametrize("mode, kind", [("unbounded", "leak"), harness.extended("bounded", "growth")])
def test_an_attribute_that_grows_in_every_item_is_one_holder(lab, mode, kind):
    def names_all_logs(report):
        return [(each["kind"], each["holder"]) for each in report["findings"]] == [
            (kind, "__main__.users[*].log")]

    finding, = lab.watch(start(lab, "log_per_user.py", mode)).until(names_all_logs)["findings"]
    assert {finding["kept_at"]["line"]} == harness.marked_lines(CASES / "log_per_user.py", "CULPRIT")
    assert finding["bound_bytes"] == (pytest.approx(50 * 5000 * 2050, rel=0.2) if kind == "growth" else None)


@pytest.mark.parametrize("mode, kind, cause, holder", [
    ("coroutine", "leak", "container", "dictate.<locals>.recording"),
    harness.extended("threads", "leak", "threads", "export.<locals>.outgoing"),
    ("queue", "growth", "bounded", "__main__.frames.queue")])
def test_growth_in_a_coroutine_in_threads_or_in_a_bounded_queue(lab, mode, kind, cause, holder):
    def has_answer(report):
        return [(each["kind"], each["cause"], each["holder"]) for each in report["findings"]] == [
            (kind, cause, holder)]

    source = CASES / "parts_of_services.py"
    finding, = lab.watch(start(lab, source.name, mode)).until(has_answer)["findings"]
    if mode == "threads":
        assert finding["kept_at"] is None and harness.passes_through(finding, source, "CULPRIT threads")
    else:
        assert {finding["kept_at"]["line"]} == harness.marked_lines(source, f"CULPRIT {mode}")
    assert finding["bound_bytes"] == (pytest.approx(10_000 * 64_000, rel=0.2) if mode == "queue" else None)


def test_a_container_that_grows_and_keeps_little_is_not_the_holder(lab):
    def settled(report):
        assert not any(finding["holder"] for finding in report["findings"])
        return report["findings"] and report["census"] and report["elapsed_s"] > SETTLED_S

    watcher = lab.watch(start(lab, "ctypes_image.py"))
    check_growth(watcher, "ctypes_image.py", "leak", "unreferenced", None, "library's own function")
    assert kinds(watcher.until(settled)).count("leak") == 1
    for report in watcher.reports():
        settled(report)


@pytest.mark.parametrize("name, cause, holder, advice", [
    harness.extended("keras_loop.py", "container", ".tried", "clear_session() cannot"),
    ("hot_churn.c", None, None, "Free"),
    ("kept_features.py", "container", ".seen", "kept_features.py"),
    ("jax_recompile.py", "compile_cache", None, "Pad inputs"),
    harness.extended("onednn_shapes.py", "compile_cache", None, "ONEDNN_PRIMITIVE_CACHE_CAPACITY"),
])
def test_a_leak_in_a_job_too_hot_to_count(lab, name, cause, holder, advice):
    _, finding = check_growth(lab.watch(start(lab, name)), name, "leak", cause, holder, advice)
    assert "detach" not in finding["advice"]


@pytest.mark.extended
def test_the_classes_of_a_native_owner_name_the_profiler(lab):
    watcher = lab.watch(start(lab, "profiler_left_on.py"))
    report = watcher.until(lambda later: any("profiler" in each["advice"] for each in later["findings"]))
    finding = report["findings"][0]
    assert (finding["kind"], finding["cause"]) == ("leak", "native_owner")
    assert "KinetoThreadLocalState" in finding["evidence"] and "schedule" in finding["advice"]


def test_what_arrows_pool_keeps_free_is_no_plateau(lab):
    watcher = lab.watch(start(lab, "arrow_pool_idle.py"))
    report = watcher.until(lambda later: "fragmentation" in kinds(later))
    finding = report["findings"][kinds(report).index("fragmentation")]
    assert finding["cause"] == "allocator" and "release_unused()" in finding["advice"]
    assert finding["bytes"] == pytest.approx(650 * MIB, rel=0.15) and "plateau" not in kinds(report)


def test_holes_in_the_heap(lab):
    watcher = lab.watch(start(lab, "heap_holes.py"))
    _, finding = check_growth(watcher, "heap_holes.py", "fragmentation", "allocator", ".peaks", "malloc_trim")
    assert "would return" in finding["evidence"]


@pytest.mark.extended
def test_holes_that_kept_losses_pin_are_fixed_by_item_and_not_by_a_trim(lab):
    def has_holder(report):
        return any(finding["holder"] for finding in report["findings"])

    finding = lab.watch(start(lab, "kept_loss.py")).until(has_holder)["findings"][0]
    assert finding["kind"] == "leak"
    assert (finding["cause"], finding["holder"]) == ("autograd_graph", "__main__.losses")
    assert {finding["kept_at"]["line"]} == harness.marked_lines(CASES / "kept_loss.py", "CULPRIT")
    assert ".item()" in finding["advice"] and "malloc_trim" not in finding["advice"]


def test_a_buffer_of_fixed_size_is_never_a_leak(lab):
    watcher = lab.watch(start(lab, "replay_zeros.py"))
    _, finding = check_growth(watcher, "replay_zeros.py", "growth", "bounded", "replay.frames", "807 MiB")
    assert finding["bound_bytes"] == pytest.approx(30_000 * 4 * 84 * 84, rel=0.01)
    never_leaks(watcher)


def test_a_buffer_that_each_epoch_empties_is_never_a_leak(lab):
    watcher = lab.watch(start(lab, "epoch_buffer.py"))
    check_growth(watcher, "epoch_buffer.py", "growth", "emptied_periodically", ".outputs", "emptied")
    never_leaks(watcher)


@pytest.mark.extended
def test_a_shuffle_buffer_that_fills_is_never_a_leak(lab):
    watcher = lab.watch(start(lab, "filling_shuffle.py"))
    report = watcher.until(lambda later: any(each["cause"] == "bounded" for each in later["findings"]))
    assert report["findings"][0]["kind"] == "growth" and "buffer_size" in report["findings"][0]["advice"]
    assert not any("leak" in kinds(earlier) for earlier in watcher.reports())


def test_a_sawtooth_over_a_rising_floor_keeps_its_verdict(lab):
    def holders(report):
        return [each["holder"] for each in report["findings"] if each["kind"] == "leak"]

    watcher = lab.watch(start(lab, "rising_sawtooth.py"))
    found_s = watcher.until(lambda report: holders(report) == ["__main__.leftovers"])["elapsed_s"]
    while (report := watcher.report())["elapsed_s"] < found_s + 12:
        assert holders(report) == ["__main__.leftovers"], report["findings"]


@pytest.mark.extended
def test_a_view_that_is_kept_under_trainer_has_its_cause(lab):
    target = lab.spawn(env_python("ml"), harness.TESTS / "score/jobs/hf_trainer.py", "kept_views")
    report = lab.watch(target).until(
        lambda later: any(each["kind"] == "leak" and each["cause"] for each in later["findings"]))
    leak, = (each for each in report["findings"] if each["kind"] == "leak")
    assert leak["cause"] == "view" and leak["holder"].endswith(".first_tokens")


def test_copies_in_forked_workers(lab):
    target = start(lab, "dataloader_cow.py")
    _, finding = check_growth(lab.watch(target), "dataloader_cow.py", "copy_on_write", None, None, "NumPy")
    assert finding["pid"] != target.pid


# A queue whose first filling takes over 10 s, as on a tenth of a core, cannot be told from a leak.
@pytest.mark.alone
def test_memory_that_comes_and_goes_is_a_peak(lab):
    prefetch, reload = watch_together(lab, "prefetch_peak.py", "model_reload.py")
    _, peak = first_finding(prefetch, ["peak"], CASES / "prefetch_peak.py", *MARKERS)
    assert peak["bytes"] == pytest.approx(600 * MIB, rel=0.15)
    _, peak = first_finding(reload, ["peak"], CASES / "model_reload.py", *MARKERS)
    assert "stays resident" in peak["evidence"]


@pytest.mark.parametrize("command", [
    "steady_training.py mlp", harness.extended("steady_training.py transformer"), "flat_pandas.py"])
def test_steady_work_is_no_leak(lab, command):
    assert never_leaks(lab.watch(start(lab, *command.split())))["holders"] == []
