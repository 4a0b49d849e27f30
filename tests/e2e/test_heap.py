"""The heap layer on native programs: exact bytes, whole stacks, and the flags of bcc's memleak."""
import os
import re
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest

from support.harness import (TOOL, WORKLOADS, compiled, held_at, marked_lines, needs_root, passes_through,
                             run_tool, stacks)
from support.heap import (EXACT, ON_DEMAND, ONE_LEAK, fresh_report, functions, held_by_line, kept_by_line,
                          leaked, number, program, start_on_demand, sum_by_line, watch_exactly)

pytestmark = needs_root
FAMILY, NEW, POOL = (WORKLOADS / name for name in ("malloc_family.c", "operator_new.cpp", "prefixed_pool.c"))
PRELOADS = {"glibc": None, "jemalloc": "libjemalloc.so.2", "tcmalloc": "libtcmalloc_minimal.so.4",
            "mimalloc": "libmimalloc.so.2"}


def library(allocator):
    path = Path("/usr/lib/x86_64-linux-gnu", PRELOADS[allocator])
    return str(path) if path.exists() else pytest.skip(f"needs {path.name}")


def preloading(allocator):
    return {**os.environ, "LD_PRELOAD": library(allocator) if PRELOADS[allocator] else ""}


def check_kept(lab, target, source, allocator, line="go"):
    watcher = watch_exactly(lab, target)
    rounds = number(target.step(line))
    report = watcher.finish()
    assert held_by_line(report, source) == kept_by_line(source, rounds)
    assert report["accuracy"]["lost_events"] == report["accuracy"]["truncated_stacks"] == 0
    assert allocator in watcher.stderr
    return report


def valgrind_by_line(binary, folder):
    subprocess.run([program("valgrind"), "--leak-check=full", "--show-leak-kinds=all", "--xml=yes",
                    f"--xml-file={folder}/valgrind.xml", binary],
                   input=b"go\n", capture_output=True, check=True)
    records = ElementTree.parse(folder / "valgrind.xml").iter("error")
    return sum_by_line((([(frame.findtext("file"), int(frame.findtext("line", 0)))
                          for frame in record.iter("frame")], int(record.findtext("xwhat/leakedbytes")),
                         int(record.findtext("xwhat/leakedblocks")))
                        for record in records if record.findtext("kind").startswith("Leak_")), FAMILY)


def test_each_call_site_equals_valgrind(lab, tmp_path):
    report = check_kept(lab, lab.start(compiled(FAMILY)), FAMILY, "glibc")
    assert held_by_line(report, FAMILY) == valgrind_by_line(compiled(FAMILY), tmp_path)


@pytest.mark.parametrize("allocator", ["jemalloc", "tcmalloc", "mimalloc"])
def test_malloc_family_of_a_preloaded_allocator(lab, allocator):
    check_kept(lab, lab.start(compiled(FAMILY), env=preloading(allocator)), FAMILY, allocator)


@pytest.mark.parametrize("allocator", PRELOADS)
@pytest.mark.parametrize("company", ["alone", "beside another tracer"])
def test_malloc_family_of_a_program_that_may_have_no_return_probes(lab, allocator, company):
    if company != "alone":
        start_on_demand(lab, env=preloading(allocator))
    binary = compiled(FAMILY, "-Wl,-u,sigaltstack", name="family-with-signal-stack")
    check_kept(lab, lab.start(binary, env=preloading(allocator)), FAMILY, allocator)


@pytest.mark.parametrize("allocator, compiler, linking", [
    ("musl", "musl-gcc", "-pie"), ("musl", "musl-gcc", "-static"), ("glibc", "gcc", "-static")])
def test_malloc_family_however_libc_is_linked(lab, allocator, compiler, linking):
    binary = compiled(FAMILY, linking, compiler=program(compiler), name=f"family-{allocator}{linking}")
    check_kept(lab, lab.start(binary), FAMILY, allocator)


@pytest.mark.parametrize("allocator", PRELOADS)
def test_operator_new_is_exact_and_bad_alloc_is_caught(lab, allocator):
    target = lab.start(compiled(NEW), env=preloading(allocator))
    # mimalloc, which is built as C, aborts where the others throw.
    check_kept(lab, target, NEW, allocator, "go" if allocator == "mimalloc" else "fail")
    assert target.step()


def test_frames_are_demangled_and_inlined_calls_have_their_lines(lab):
    report = check_kept(lab, lab.start(compiled(NEW)), NEW, "glibc")
    stack, = (stack for stack in stacks(report, "heap") if passes_through(stack, NEW, "INLINES"))
    inner, outer = [frame for frame in stack["frames"] if frame["file"] == str(NEW)][:2]
    assert (inner["function"], outer["function"]) == ("shop::Cart<long>::fill(unsigned long)",
                                                      "shop::order(int)")
    assert {inner["line"]} == marked_lines(NEW, "KEEPS 160")
    assert {outer["line"]} == marked_lines(NEW, "INLINES")


def test_50000_distinct_stacks_lose_none(lab):
    target = lab.start(compiled(ON_DEMAND))
    watcher = lab.tool("-p", target.pid, *EXACT, 1)
    watcher.report()
    paths = number(target.step("paths"))
    report = watcher.finish()
    assert report["accuracy"]["lost_events"] == 0
    assert [(total["bytes"], total["count"]) for total in report["totals"]] == [(24 * paths, paths)]
    # Had two stacks been taken for one, it would be at the top.
    assert {stack["count"] for stack in report["stacks"]} == {1} and paths == 50_000


def only_leak(watcher):
    report = watcher.finish()
    assert leaked(report) == ONE_LEAK
    stack, = (stack for stack in stacks(report, "heap") if passes_through(stack, ON_DEMAND, "LEAKS"))
    assert report["accuracy"]["truncated_stacks"] == 0
    return stack


def test_a_deep_stack_is_whole(lab):
    target, watcher = start_on_demand(lab)
    target.step("deep")
    names = functions(only_leak(watcher))
    assert names.count("descend") == 151 and names[-1] == "_start"


@pytest.mark.parametrize("compiler", ["gcc", "musl-gcc"])
def test_a_stack_passes_through_a_realigned_frame_and_a_signal(lab, compiler):
    target = lab.start(compiled(ON_DEMAND, compiler=program(compiler), name=f"on_demand-{compiler}"))
    watcher = watch_exactly(lab, target)
    target.step("signal")
    stack = only_leak(watcher)
    assert {"realigned", "on_signal", "main"} <= set(functions(stack))
    assert passes_through(stack, ON_DEMAND, "INTERRUPTED")


def test_a_deleted_binary_keeps_its_names(lab, tmp_path):
    copy = shutil.copy(compiled(ON_DEMAND), tmp_path / "gone")
    target = lab.start(copy)
    copy.unlink()
    watcher = watch_exactly(lab, target)
    target.step("leak")
    frame, = (frame for frame in only_leak(watcher)["frames"] if frame["function"] == "leak")
    assert frame["module"] == "gone"


def test_a_library_loaded_after_attach_is_unwound(lab):
    plugin = compiled(ON_DEMAND, "-shared", "-fPIC", name="on_demand.so")
    target, watcher = start_on_demand(lab, env={**os.environ, "PLUGIN": str(plugin)})
    target.step("load")
    fresh_report(watcher)
    target.step("plugin")
    report = watcher.finish()
    stack, = (stack for stack in stacks(report, "heap") if passes_through(stack, ON_DEMAND, "LEAKS"))
    assert leaked(report) == ONE_LEAK and "main" in functions(stack)
    assert plugin.name in {frame["module"] for frame in stack["frames"]}


@pytest.mark.parametrize("flags, size", [(("-z", 100), 1100), (("-Z", 100), 110),
                                         (("-z", 11, "-Z", 999), 100)])
def test_size_limits_include_their_ends(lab, flags, size):
    target, watcher = start_on_demand(lab, *flags)
    target.step("sizes")
    assert held_at(watcher.finish(), "heap", ON_DEMAND, "SIZES")[0] == size * 1000


def test_a_sample_rate_gives_an_estimate_that_says_so(lab):
    target = lab.start(compiled(ON_DEMAND))
    watcher = lab.watch(target, "--layers", "heap", "-o", 0, "-s", 4, "--max-overhead", 100)
    target.step("sizes")
    stack, = stacks(watcher.finish(), "heap")
    assert stack["estimated"] and stack["count"] == pytest.approx(3000, rel=0.25)


def test_top_and_older_filter_the_list_but_not_the_totals(lab):
    target, top = start_on_demand(lab, "-T", 1)
    older = watch_exactly(lab, target, "-o", 3_600_000)
    target.step("leak")
    target.step("sizes")
    for report, listed in ((top.finish(), [1_110_000]), (older.finish(), [])):
        assert [stack["bytes"] for stack in report["stacks"]] == listed
        assert [total["bytes"] for total in report["totals"]] == [1_210_000]


def test_show_allocs_lists_each_block():
    result = run_tool(*EXACT, "-a", "--", compiled(ON_DEMAND), "leak")
    assert result.returncode == 0, result.stderr
    assert len(set(re.findall(r"0x[0-9a-f]{8,}", result.stdout))) >= 10


def test_trace_prints_each_call():
    result = run_tool(*EXACT, "-t", "--json", "--", compiled(ON_DEMAND), "hold", "release")
    addresses = re.findall(r"0x[0-9a-f]{8,}", result.stderr)
    assert sum(addresses.count(address) == 2 for address in set(addresses)) == 1000


def test_obj_chooses_the_allocator(lab):
    target, right = start_on_demand(lab, "-O", library("jemalloc"), env=preloading("jemalloc"))
    other = watch_exactly(lab, target, "-O", "c")
    target.step("leak")
    assert (leaked(right.finish()), leaked(other.finish())) == (ONE_LEAK, (0, 0))


def test_symbols_prefix_finds_an_allocator_of_the_programs_own(lab):
    target = lab.start(compiled(POOL))
    watcher = watch_exactly(lab, target, "-O", compiled(POOL), "-S", "pool_")
    target.step()
    assert list(held_by_line(watcher.finish(), POOL).values()) == [(700, 1)]


def check_refusal(result, code, *words):
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (code, "", 1), result.stderr
    assert all(word in result.stderr for word in words), result.stderr


@pytest.mark.parametrize("arguments, code, word", [
    (("-p", 4194303), 1, "no such process"), (("-p", "abc"), 2, "abc"), (("-p", 1, "-z", "1x"), 2, "1x"),
    (("-p", 1, "--wat"), 2, "--wat"), (("--", "/no/such/program"), 1, "/no/such/program")])
def test_bad_input_gets_one_line(arguments, code, word):
    check_refusal(run_tool(*arguments), code, word)


def test_a_thread_id_is_answered_with_its_process(lab):
    target = lab.start(compiled(WORKLOADS / "same_sums.c"))
    thread = next(name for name in os.listdir(f"/proc/{target.pid}/task") if int(name) != target.pid)
    check_refusal(run_tool("-p", thread), 1, "thread", f"-p {target.pid}")


def test_no_privilege_is_answered_with_sudo(lab):
    target = lab.start(compiled(ON_DEMAND))
    with open(TOOL, "rb") as tool:  # the user may have no way to the build folder
        check_refusal(subprocess.run([f"/proc/self/fd/{tool.fileno()}", "-p", str(target.pid)], user=65534,
                                     pass_fds=[tool.fileno()], capture_output=True, text=True), 1, "sudo")


def test_no_btf_is_named(lab):
    target = lab.start(compiled(ON_DEMAND))
    script = 'mount -t tmpfs none /sys/kernel/btf && exec "$@"'
    command = ["unshare", "--mount", "sh", "-c", script, "sh", TOOL, "--exact", "-p", str(target.pid)]
    check_refusal(subprocess.run(command, capture_output=True, text=True), 1, "BTF")


def test_a_static_program_without_malloc_is_explained(lab):
    target = lab.start(compiled(POOL, "-static", "-s", name="pool-static"))
    result = run_tool("-p", target.pid, 0.1, 1)
    assert any("static" in line and "malloc" in line for line in result.stderr.splitlines()), result.stderr
