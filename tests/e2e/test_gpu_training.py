"""Training at a real pace on PyTorch for CUDA, with default settings. Its GPUs are test doubles."""
import pytest

from support import gpu
from support.gpu import findings
from support.harness import CASES, GIB, MIB, PATIENCE_S, WORKLOADS, needs_root, passes_through, stacks
from support.verdicts import SETTLED_S

pytestmark = [needs_root, pytest.mark.rejudged]
EAGER, TRAINING = CASES / "gpu_eager.py", CASES / "cuda_training.py"


def watch(lab, source, *arguments, **variables):
    target = gpu.start_pytorch(lab, source, *arguments, **variables)
    return lab.tool("-p", target.pid, 0.5, env=gpu.environment(lab))


def named_leak(watcher):
    """Every report up to the first that names a line on a GPU. None may give an all-clear, or two leaks."""
    reports = []

    def names_a_line(report):
        reports.append(report)
        leaks = findings(report, "leak")
        assert len(leaks) == 1 or (not leaks and report["still_watching"]), report["findings"]
        return any(leak["frames"] and leak["device"] is not None for leak in leaks)

    watcher.until(names_a_line, 2 * PATIENCE_S)
    return reports


def floor_rate(reports):
    """From the lowest floors of the first and the last third."""
    floors = [(report["gpu_accounts"][0]["tensor_floor_bytes"], report["elapsed_s"]) for report in reports]
    (first_bytes, first_s), (last_bytes, last_s) = (
        min(floors[: len(floors) // 3]),
        min(floors[-len(floors) // 3:]),
    )
    return (last_bytes - first_bytes) / (last_s - first_s)


@pytest.mark.parametrize("source, mode, marker", [
    (EAGER, "leak", "ALLOCATES"),
    (TRAINING, "leak", "ALLOCATES leak"),
    (TRAINING, "graph", "ALLOCATES graph"),
    (CASES / "checkpointed_training.py", "", "ALLOCATES"),
], ids=["eager", "kept logits", "kept graph", "every fifth step"])
def test_a_leak_is_one_finding_at_its_line_and_rate(lab, source, mode, marker):
    reports = named_leak(watch(lab, source, mode))
    leak, = findings(reports[-1], "leak")
    assert (leak["layer"], leak["device"]) == ("tensor", 0)
    assert passes_through(leak, source, marker), leak
    assert leak["growth_bytes_per_s"] == pytest.approx(floor_rate(reports), rel=0.3)
    assert leak["cause"] in (None, "container", "autograd_graph")


def test_a_holder_is_measured_against_the_device(lab):
    report = watch(lab, EAGER, "leak").until(lambda report: any(
        holder["gained_items"] > 40 for holder in report["holders"]))
    holder = report["holders"][0]
    assert holder["name"] == "__main__.outputs"
    assert holder["gained_bytes"] == pytest.approx(holder["gained_items"] * 2 * MIB, rel=0.25)


@pytest.mark.parametrize("source, mode, marker", [(EAGER, "oom", "FAULTS"), (TRAINING, "oom", "FAULTS oom")],
                         ids=["eager", "transformer"])
def test_a_healthy_job_gets_only_the_oom_that_it_caught(lab, source, mode, marker):
    def is_overdue(report):
        assert not findings(report, "leak") + findings(report, "gpu_cache")
        return report["elapsed_s"] > SETTLED_S and report["findings"] and not report["still_watching"]

    report = watch(lab, source, mode).until(is_overdue)
    oom, = findings(report, "gpu_oom")
    assert passes_through(oom, source, marker)
    assert report["accuracy"]["mode"] == "windowed"


def test_an_idle_jobs_tensors_are_in_its_first_report(lab):
    account, = watch(lab, TRAINING, "idle").report()["gpu_accounts"]
    assert 3 * GIB < account["tensor_bytes"] < 3 * GIB + 200 * MIB
    assert account["rest_bytes"] == gpu.CONTEXT_BYTES


def test_the_async_backend_keeps_exact_bytes_with_few_stacks(lab):
    reports = named_leak(watch(lab, EAGER, "leak", PYTORCH_CUDA_ALLOC_CONF="backend:cudaMallocAsync"))
    leak, = findings(reports[-1], "leak")
    assert leak["layer"] == "gpu" and passes_through(leak, EAGER, "ALLOCATES")
    assert reports[-1]["accuracy"]["lost_events"] == 0
    leaking = [stack for stack in stacks(reports[-1], "gpu") if passes_through(stack, EAGER, "ALLOCATES")]
    assert max(leaking, key=lambda stack: stack["bytes"])["estimated"]
    assert "cudaMallocAsync" in str(reports[-1]["notes"])


def test_backward_borrows_the_line_that_called_it(lab):
    source = WORKLOADS / "busy_backward.py"
    target = gpu.start_pytorch(lab, source)
    watcher = gpu.watch(lab, target, "--exact", "--layers", "tensor")
    target.step()
    borrowed = [stack for stack in stacks(watcher.finish(), "tensor")
                if any(frame["inferred"] for frame in stack["frames"])]
    assert sum(stack["count"] for stack in borrowed) == 50
    assert all(passes_through(stack, source, "BACKWARD") for stack in borrowed)
