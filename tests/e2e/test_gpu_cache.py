"""PyTorch's real CUDA allocator, read from outside. Its GPUs are test doubles."""
import json
import os
import shutil
import signal

import pytest

from support import censuses, gpu
from support.gpu import findings, settles
from support.environments import env_packages
from support.harness import GIB, MIB, WORKLOADS, needs_root, passes_through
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


@gpu.every_release
@both_allocators
def test_every_segment_equals_pytorchs_own_snapshot_idle_or_stopped(lab, release, expandable):
    target = start(lab, "hold", "scatter", release=release,
                   PYTORCH_CUDA_ALLOC_CONF=f"expandable_segments:{expandable}")
    target.send("snapshot")
    segments = json.loads(target.expect("segments").split(" ", 1)[1])
    target.expect("done")
    assert_agrees(gpu.watch(lab, target, "-a"), segments)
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


@pytest.mark.parametrize("page_mib", [12, pytest.param(64, marks=pytest.mark.extended)])
def test_what_can_be_released_follows_the_size_of_an_expandable_segments_pages(lab, page_mib):
    target = start(lab, "hold", "splinter",
                   PYTORCH_CUDA_ALLOC_CONF=f"expandable_segments:True,large_segment_size_mb:{page_mib}")
    account = gpu.watch(lab, target, "-a").until(lambda report: report["gpu_segments"])["gpu_accounts"][0]
    _, reserved = json.loads(target.step("empty_cache").split(" ", 1)[1])[0]
    assert account["tensor_bytes"] + account["cached_bytes"] - account["releasable_bytes"] == reserved


def test_an_unknown_build_falls_back_on_the_hook_and_says_so(lab):
    """The build is made unknown by renaming its allocator's class, in a copy of the library."""
    library = lab.folder / "libc10_cuda.so"
    shutil.copy(env_packages("torch-cuda") / "torch/lib" / library.name, library)
    library.write_bytes(
        library.read_bytes().replace(
            b"\0N3c104cuda20CUDACachingAllocator6Native22NativeCaching",
            b"\0N3c104cuda20CUDACachingAllocator6Native22FutureCaching",
        )
    )
    (lab.folder / "libc10.so").symlink_to(env_packages("torch-cuda") / "torch/lib/libc10.so")
    target = start(lab, LD_PRELOAD=str(library))
    watcher = gpu.watch(lab, target)
    own = json.loads(target.step("hold").split(" ", 1)[1])
    report = watcher.until(lambda report: "cannot read from outside" in str(report["notes"]))
    assert [account["tensor_bytes"] for account in report["gpu_accounts"]] == [totals[0] for totals in own]


def test_a_forked_worker_is_not_charged_with_its_parents_tensors(lab):
    target = start(lab, "hold", "fork")
    watcher = gpu.watch(lab, target, "-a")
    watcher.until(lambda report: report["gpu_segments"])
    report = watcher.finish()
    assert len(report["processes"]) == 2
    assert [account["pid"] for account in report["gpu_accounts"]] == [target.pid] * 2


def never_has_a_finding(watcher):
    def overdue(report):
        assert not findings(report, "gpu_cache") + findings(report, "leak")
        return report["elapsed_s"] > SETTLED_S and not report["still_watching"]

    return watcher.until(overdue)


def test_a_cache_that_each_step_needs_for_a_moment_is_no_finding(lab):
    target = start(lab, "hold", "spike")
    target.send("peak_briefly")
    never_has_a_finding(gpu.watch(lab, target))


def test_the_pool_of_a_cuda_graph_is_not_releasable(lab):
    target = start(lab, "hold", "capture")
    report = never_has_a_finding(gpu.watch(lab, target))
    account, peak = report["gpu_accounts"][0], report["peaks"][0]
    assert peak["bytes"] + peak["room_bytes"] <= peak["capacity_bytes"] - account["private_pool_bytes"]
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
    late = settles(gpu.watch(lab, target), parts, [(None, 0, None)])
    assert "sleep mode" in str(late["notes"])


def test_pinned_tensors_are_one_leak_with_advice_that_fits_pytorch(lab):
    """Pinned memory is shared memory too, and its pages are resident."""
    target = start(lab, "warm")
    watcher = gpu.watch(lab, target)
    target.send("leak_pinned")
    report = watcher.until(lambda report: any(leak["kept_at"] for leak in findings(report, "leak")))
    leak, = findings(report, "leak") + findings(report, "growth")
    assert leak["layer"] == "pinned" and passes_through(leak, SOURCE, "PINNED")
    assert "PyTorch keeps" in leak["advice"] and "cudaFreeHost" not in leak["advice"]


def test_the_census_counts_pinned_tensors_once(lab):
    target = start(lab, "warm")
    before = censuses.take(target.pid, env=gpu.environment(lab))
    target.step("pin")
    after = censuses.take(target.pid, env=gpu.environment(lab))
    assert after["host_bytes"] - before["host_bytes"] == pytest.approx(64 * MIB, rel=0.05)
    assert censuses.owner(after, "__main__.kept")["host_bytes"] == pytest.approx(64 * MIB, rel=0.05)
