"""CuPy's arrays and pools, from its wheels on the test doubles. The pool's own totals are the truth."""
import json

import pytest

from support import censuses, gpu
from support.environments import env_python
from support.gpu_arrays import run, take
from support.harness import MIB, WORKLOADS, needs_root, passes_through

pytestmark = [needs_root, pytest.mark.extended]
SOURCE = WORKLOADS / "cupy_arrays.py"
FREE = "free in CuPy's pool"
both_releases = pytest.mark.parametrize("name", ["cupy", "cupy-12"])


def start(lab, name="cupy"):
    doubles = gpu.DOUBLES / ("torch" if name == "cupy" else name)
    return lab.start(env_python(name), SOURCE,
                     env=gpu.environment(lab, LD_LIBRARY_PATH=f"{doubles}:{gpu.DOUBLES}"))


def mib_on_gpus(census):
    return {(each["name"].removeprefix("__main__."), each["device"]): each["device_bytes"] / MIB
            for each in census["owners"] if each["device_bytes"]}


@both_releases
def test_each_variable_has_its_arrays_and_the_rest_is_free_in_the_pool(lab, name):
    target = start(lab, name)
    (used, total), (other_used, other_total) = run(target, "fill()")
    census = take(lab, target)
    assert census["device_bytes"] == total + other_total
    assert mib_on_gpus(census) == {
        ("weights", 0): 64, ("batches", 0): 48, ("heads", 0): 40, ("pieces", 0): 12, ("pointer", 0): 7,
        ("cycles that wait for the collector", 0): 5, ("elsewhere", 1): 24,
        (FREE, 0): (total - used) / MIB, (FREE, 1): (other_total - other_used) / MIB}
    assert censuses.owner(census, "__main__.batches")["contents"] == "6 arrays, float32[2048, 1024]"
    assert censuses.owner(census, "__main__.heads")["contents"] == \
        "4 arrays, float32[1, 4], each a view of 10.0 MiB"


@both_releases
def test_the_statements_return_the_memory_to_the_driver(lab, name):
    target = start(lab, name)
    run(target, "fill()", "share_a_batch()")
    census = take(lab, target)
    assert censuses.owner(census, "__main__.batches")["retained_device_bytes"] == 40 * MIB
    free, = (each for each in census["owners"] if (each["name"], each["device"]) == (FREE, 1))
    assert run(target, *free["release"])[1] == [24 * MIB, 24 * MIB]
    assert run(target, *censuses.owner(census, "__main__.batches")["release"])[0] == [111 * MIB, 111 * MIB]


@both_releases
def test_other_allocators(lab, name):
    target = start(lab, name)
    run(target, "fill()", "use_other_allocators()")
    census = take(lab, target)
    found = mib_on_gpus(census)
    assert (found["managed", 0], found["direct", 0]) == (20, 11)
    free = censuses.owner(census, "free in a CuPy pool that the job made")
    assert (free["device_bytes"], free["release"]) == (6 * MIB, [])
    assert census["device_bytes"] == sum(total for _, total in run(target)) + (29 + 11) * MIB


def test_memory_that_pytorch_shares_is_counted_once(lab):
    target = start(lab)
    (_, total), _ = run(target, "share_with_pytorch()")
    census = take(lab, target)
    assert mib_on_gpus(census) == {("array", 0): 32, ("tensor", 0): 40}
    assert census["device_bytes"] == total + 40 * MIB


def test_a_list_that_gains_arrays_is_the_holder_of_a_leak(lab):
    target = start(lab)
    watcher = lab.tool("-p", target.pid, 0.5, env=gpu.environment(lab))
    target.send(json.dumps("leak()"))
    report = watcher.until(lambda report: any(leak["holder"] for leak in gpu.findings(report, "leak")))
    leak, = gpu.findings(report, "leak")
    assert (leak["holder"], leak["cause"], leak["layer"], leak["device"]) == \
        ("__main__.results", "container", "gpu", 0)
    assert passes_through(leak, SOURCE, "ALLOCATES")


@both_releases
def test_a_pool_that_grows_with_no_holder_is_emptied_by_the_advice(lab, name):
    def leaks_in_free_blocks(report):
        return [leak for leak in gpu.findings(report, "leak") if FREE in leak["evidence"]]

    target = start(lab, name)
    watcher = lab.tool("-p", target.pid, 0.5, env=gpu.environment(lab))
    target.send(json.dumps("outgrow()"))
    leak, = leaks_in_free_blocks(watcher.until(leaks_in_free_blocks))
    assert leak["holder"] is None and "will not help" not in leak["advice"]
    (used, total), _ = run(target, leak["advice"].split("`")[1])
    assert used == 0 and total >= leak["bytes"]
    assert json.loads(target.expect("done").split(" ", 1)[1])[0] == [0, 0]
