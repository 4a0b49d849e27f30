"""The arrays of JAX and TensorFlow, from their wheels on the test doubles. Their statistics are the truth."""
import json

import pytest

from support import censuses, gpu
from support.environments import env_python
from support.gpu_arrays import run, take
from support.harness import MIB, WORKLOADS, needs_root, passes_through
from support.jobs import ONLY_LOOPBACK

pytestmark = [needs_root, pytest.mark.extended]
JAX, TENSORFLOW = WORKLOADS / "jax_variables.py", WORKLOADS / "tensorflow_variables.py"
GARBAGE = "cycles that wait for the collector"
UNTRACED = "live arrays of TensorFlow or JAX that were traced to no variable"


def start_jax(lab, **variables):
    return lab.start(*ONLY_LOOPBACK, env_python("jax-cuda"), JAX, "cuda", env=gpu.environment(
        lab, LD_LIBRARY_PATH=f"{gpu.DOUBLES}/jax:{gpu.DOUBLES}/torch:{gpu.DOUBLES}",
        CUDA_VISIBLE_DEVICES="2,3", JAX_SKIP_CUDA_CONSTRAINTS_CHECK="1", **variables))


def start_tensorflow(lab):
    return lab.start(*ONLY_LOOPBACK, env_python("tensorflow-cuda"), TENSORFLOW, env=gpu.environment(
        lab, LD_LIBRARY_PATH=f"{gpu.DOUBLES}/tensorflow:{gpu.DOUBLES}", CUDA_VISIBLE_DEVICES="2"))


def in_use(census):
    return {(each["name"].removeprefix("__main__."), each["device"]): each["device_bytes"]
            for each in census["owners"] if each["device_bytes"] and each["kind"] != "allocator"}


def mib_on_host(census, *names):
    return [censuses.bytes_within(census, f"__main__.{name}") / MIB for name in names]


def test_jaxs_arrays_go_to_their_variables(lab):
    target = start_jax(lab)
    used, other_used = run(target, "fill()")
    census = take(lab, target)
    assert in_use(census) == {("params", 2): 24 * MIB, ("batches", 2): 48 * MIB, (GARBAGE, 2): 5 * MIB,
                              ("elsewhere", 3): 7 * MIB, ("sharded", None): 20 * MIB}
    assert sum(in_use(census).values()) == used + other_used
    assert censuses.owner(census, "__main__.batches")["retained_device_bytes"] == 46 * MIB
    assert run(target, "del batches") == [used - 46 * MIB, other_used]
    release = censuses.owner(census, "__main__.params")["release"]
    assert run(target, *release) == [used - 75 * MIB, other_used]  # they collect the garbage too


def test_the_blocks_of_a_growing_pool_count_whole(lab):
    """Such a pool has several regions, and gives some arrays a larger block than they ask for."""
    target = start_jax(lab, XLA_PYTHON_CLIENT_PREALLOCATE="false")
    used = run(target, "fill()")
    census = take(lab, target)
    assert sum(in_use(census).values()) == sum(used) > 104 * MIB
    assert UNTRACED not in {name for name, _ in in_use(census)}
    assert census["device_bytes"] == sum(run(target, "statistic = 'pool_bytes'"))


def test_an_array_outside_a_pool_has_no_size(lab):
    target = start_jax(lab, XLA_PYTHON_CLIENT_ALLOCATOR="platform")
    run(target, "fill()")
    assert take(lab, target)["device_bytes"] == 0


def test_many_arrays_are_estimated_from_a_sample(lab):
    target = start_jax(lab)
    used, _ = run(target, "fill_with_many()")
    many = censuses.owner(take(lab, target), "__main__.many")
    assert many["estimated"] and many["device_bytes"] == pytest.approx(used, rel=0.05)


def test_jaxs_arrays_on_the_host_go_to_their_variables(lab):
    target = lab.start(*ONLY_LOOPBACK, env_python("ml"), JAX, "cpu",
                       env=gpu.environment(lab, JAX_PLATFORMS="cpu", JAX_NUM_CPU_DEVICES="2"))
    run(target, "fill()", "compute()")
    names = "params", "batches", "elsewhere", "sharded", "state", "outputs", "deleted", "donated"
    assert mib_on_host(take(lab, target), *names) == pytest.approx([24, 48, 7, 20, 30, 36, 0, 0], abs=3)


def test_tensorflows_tensors_go_to_their_variables(lab):
    target = start_tensorflow(lab)
    used, = run(target, "fill()", "hide()", "compute_on_host()")
    census = take(lab, target)
    # TensorFlow keeps a small block for itself.
    assert in_use(census) == {("batches", 2): 48 * MIB, ("heads", 2): 40 * MIB, ("weights", 2): 24 * MIB,
                              ("mirrored", 2): 7 * MIB, (GARBAGE, 2): 5 * MIB,
                              (UNTRACED, 2): pytest.approx(9 * MIB, abs=4096)}
    assert sum(in_use(census).values()) == used
    assert mib_on_host(census, "compiled", "on_host") == pytest.approx([30, 36], abs=1)
    release = censuses.owner(census, "__main__.weights")["release"]
    assert run(target, *release) == [used - 29 * MIB]  # they collect the garbage too


@pytest.mark.parametrize("start, source", [(start_jax, JAX), (start_tensorflow, TENSORFLOW)],
                         ids=["jax", "tensorflow"])
def test_a_list_that_gains_arrays_is_the_holder_of_a_leak(lab, start, source):
    target = start(lab)
    watcher = lab.tool("-p", target.pid, 0.5, env=gpu.environment(lab))
    target.send(json.dumps("leak()"))

    def leaks(report):
        return [leak for leak in gpu.findings(report, "leak") if leak["device"] == 2]

    leak, = leaks(watcher.until(lambda report: any(leak["holder"] for leak in leaks(report))))
    assert (leak["holder"], leak["cause"], leak["layer"]) == ("__main__.results", "container", "tensor")
    assert passes_through(leak, source, "ALLOCATES")
