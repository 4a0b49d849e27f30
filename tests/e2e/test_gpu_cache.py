"""PyTorch's real CUDA allocator, read from outside. Its GPUs are test doubles."""
import json
import os
import shutil
import signal

import pytest

from support import gpu
from support.gpu import findings, settles
from support.harness import GIB, WORKLOADS, conda_env, needs_root, passes_through
from support.verdicts import SETTLED_S

pytestmark = needs_root
SOURCE = WORKLOADS / "cuda_tensors.py"
SEGMENT_FIELDS = (
    "device",
    "address",
    "size_bytes",
    "allocated_bytes",
    "active_bytes",
    "block_count",
    "expandable",
)
both_allocators = pytest.mark.parametrize("expandable", [False, True], ids=["segments", "expandable"])


def start(lab, *commands, **variables):
    target = gpu.start_pytorch(lab, SOURCE, **variables)
    for command in commands:
        target.step(command)
    return target


def assert_agrees(watcher, segments):
    """The segments are PyTorch's own, as lists in the order of SEGMENT_FIELDS."""
    report = settles(watcher, lambda report: sorted([segment[field] for field in SEGMENT_FIELDS]
                                                    for segment in report["gpu_segments"]), sorted(segments))
    assert len(segments) > 3
    assert [(account["device"], account["tensor_bytes"], account["tensor_bytes"] + account["cached_bytes"])
            for account in report["gpu_accounts"]] == [
        (device, *(sum(segment[column] for segment in segments if segment[0] == device) for column in (3, 2)))
        for device in (0, 1)]
    return report


@both_allocators
@pytest.mark.parametrize("stopped", [False, True], ids=["idle", "stopped"])
def test_every_segment_equals_pytorchs_own_snapshot(lab, expandable, stopped):
    target = start(lab, "hold", "scatter", PYTORCH_CUDA_ALLOC_CONF=f"expandable_segments:{expandable}")
    target.send("snapshot")
    segments = json.loads(target.expect("segments").split(" ", 1)[1])
    target.expect("done")
    if stopped:
        os.kill(target.pid, signal.SIGSTOP)
    report = assert_agrees(gpu.watch(lab, target, "-a"), segments)
    assert {account["rest_bytes"] for account in report["gpu_accounts"]} == {gpu.CONTEXT_BYTES}
    os.kill(target.pid, signal.SIGCONT)
    after = json.loads(target.step("empty_cache").split(" ", 1)[1])
    assert [
        [
            account["tensor_bytes"],
            account["tensor_bytes"] + account["cached_bytes"] - account["releasable_bytes"],
        ]
        for account in report["gpu_accounts"]
    ] == after


@both_allocators
@pytest.mark.parametrize("release", ["2.1", "2.5"])
def test_older_releases_are_read_too(lab, release, expandable):
    conda_env(f"libtorch-{release}")
    target = lab.start(gpu.DOUBLES / "torch" / f"allocator-{release}", env=gpu.environment(
        lab, LD_LIBRARY_PATH=f"{gpu.DOUBLES}/torch:{gpu.DOUBLES}",
        PYTORCH_CUDA_ALLOC_CONF=f"expandable_segments:{expandable}"))
    segments = [list(map(int, word.split(","))) for word in target.expect("segments").split()[1:]]
    assert_agrees(gpu.watch(lab, target, "-a"), segments)


def test_an_unknown_build_falls_back_on_the_hook_and_says_so(lab):
    """The build is made unknown by renaming its allocator's class, in a copy of the library."""
    library = lab.folder / "libc10_cuda.so"
    shutil.copy(conda_env("torch-cuda") / "lib" / library.name, library)
    library.write_bytes(
        library.read_bytes().replace(
            b"\0N3c104cuda20CUDACachingAllocator6Native22NativeCaching",
            b"\0N3c104cuda20CUDACachingAllocator6Native22FutureCaching",
        )
    )
    target = start(lab, LD_PRELOAD=str(library))
    watcher = gpu.watch(lab, target)
    own = json.loads(target.step("hold").split(" ", 1)[1])
    report = watcher.until(lambda report: "cannot read from outside" in str(report["notes"]))
    assert [account["tensor_bytes"] for account in report["gpu_accounts"]] == [totals[0] for totals in own]


def test_a_forked_worker_is_not_charged_with_its_parents_tensors(lab):
    target = start(lab, "hold", "fork")
    report = gpu.watch(lab, target).until(lambda report: report["elapsed_s"] > 1)
    assert len(report["processes"]) == 2
    assert [account["pid"] for account in report["gpu_accounts"]] == [target.pid] * 2


def never_has_a_finding(watcher):
    def overdue(report):
        assert not findings(report, "gpu_cache") + findings(report, "leak")
        return report["elapsed_s"] > SETTLED_S * 2 / 3

    return watcher.until(overdue)


def test_a_cache_that_each_step_needs_for_a_moment_is_no_finding(lab):
    target = start(lab, "hold", "spike")
    target.send("peak_briefly")
    never_has_a_finding(gpu.watch(lab, target))


def test_the_pool_of_a_cuda_graph_is_not_releasable(lab):
    target = start(lab, "hold", "capture")
    account = never_has_a_finding(gpu.watch(lab, target))["gpu_accounts"][0]
    _, reserved = json.loads(target.step("empty_cache").split(" ", 1)[1])[0]
    assert account["private_pool_bytes"] >= 4 * GIB
    assert account["tensor_bytes"] + account["cached_bytes"] - account["releasable_bytes"] == reserved


def test_the_account_adds_up_while_a_server_sleeps(lab):
    def parts(report):
        return [(account["unmapped_bytes"], account["driver_bytes"], account["rest_bytes"])
                for account in report["gpu_accounts"]]

    target = start(lab, "fill_pool")
    watcher = gpu.watch(lab, target)
    for command, unmapped_bytes in (("sleep", 2 * GIB), ("wake", 0), ("sleep", 2 * GIB)):
        target.step(command)
        settles(watcher, parts, [(unmapped_bytes, 0, gpu.CONTEXT_BYTES)])
    late = gpu.watch(lab, target).report()
    assert parts(late) == [(None, 0, None)] and "when it sleeps" in str(late["notes"])


def test_pinned_tensors_get_advice_that_fits_pytorch(lab):
    target = start(lab, "warm")
    watcher = gpu.watch(lab, target)
    target.send("leak_pinned")
    leak, = findings(watcher.until(lambda report: findings(report, "leak")), "leak")
    assert leak["layer"] == "pinned" and passes_through(leak, SOURCE, "PINNED")
    assert "PyTorch keeps" in leak["advice"] and "cudaFreeHost" not in leak["advice"]
