"""The paths that keep an owner, and its statements, which must free it when they are run."""
import os
import signal

import pytest

from support import censuses, harness
from support.censuses import owner
from support.environments import env_python
from support.harness import MIB, WORKLOADS
from support.memory import kernel_bytes

pytestmark = harness.needs_root


def check_freed(pid, found, run):
    before_bytes = kernel_bytes(pid)
    for statement in found["release"]:
        run(statement)
    assert before_bytes - kernel_bytes(pid) >= 0.9 * found["host_bytes"], found


def test_each_owner_is_freed_by_its_statements(lab):
    target = lab.start(env_python("ml"), WORKLOADS / "kept_many_ways.py")
    census = censuses.take(target.pid)
    model, table = owner(census, "__main__.model"), owner(census, "__main__.table")
    assert model["release"] == ["del model", "del optimizer", "import gc; gc.collect()"]
    assert sorted(table["paths"]) == [
        "__main__.parts['table']", "__main__.second_name", "__main__.settings.table", "__main__.table"]
    cache, hooked = owner(census, "__main__.Reader.size"), owner(census, "__main__.hooked")
    assert cache["release"][0] == "Reader.size.cache_clear()" and hooked["paths"] == ["__main__.hooked"]
    pool = owner(census, "free in Arrow's pool")
    assert [each["host_bytes"] for each in (model, table, cache, hooked, pool)] == \
        pytest.approx([103 * MIB, 70 * MIB, 80 * MIB, 60 * MIB, 110 * MIB], rel=0.15)
    assert owner(census, "wait_with.<locals>.scratch")["host_bytes"] == pytest.approx(60 * MIB, rel=0.1)
    for found in model, table, cache, hooked, pool:
        check_freed(target.pid, found, target.step)


def test_what_a_notebook_keeps_of_a_failure_and_of_an_output_is_freed_by_its_statements(lab):
    client = lab.spawn(env_python("ml"), WORKLOADS / "notebook_client.py", lab.folder,
                       env={**os.environ, "IPYTHONDIR": str(lab.folder), "HOME": str(lab.folder)})
    pid = int(client.expect("ready").split()[1])
    try:
        for cell in ("import numpy", "numpy.ones(16 << 20)", "def fail(batch): 1 / 0",
                     "fail(numpy.ones(12 << 20))"):
            client.step(cell)
        output, failure = censuses.take(pid)["owners"][:2]
        assert [output["host_bytes"], failure["host_bytes"]] == pytest.approx([128 * MIB, 96 * MIB], rel=0.1)
        assert any("InteractiveTB.tb" in path for path in failure["paths"]), failure
        check_freed(pid, failure, client.step)
        # Those cells have moved the output from `_` to `__`.
        check_freed(pid, censuses.take(pid)["owners"][0], client.step)
    finally:
        os.kill(pid, signal.SIGKILL)


@pytest.mark.parametrize("name", ["python3.12", *(pytest.param(f"python3.{minor}", marks=pytest.mark.extended)
                                                  for minor in (9, 10, 11, 13, 14, 15))])
def test_the_statements_free_cycles_that_were_frozen(lab, name):
    target = lab.start(env_python(name), WORKLOADS / "frozen_cycles.py")
    assert owner(censuses.take(target.pid), "__main__.kept")["release"][-1] == "import gc; gc.collect()"
    target.step("gc.freeze(); del dropped")
    census = censuses.take(target.pid)
    for found in owner(census, "cycles that wait for the collector"), owner(census, "__main__.kept"):
        check_freed(target.pid, found, target.step)
        target.step("gc.freeze()")


def test_a_tensor_whose_storage_was_looked_at_is_not_kept_by_native_code(lab):
    target = lab.start(env_python("torch"), WORKLOADS / "frozen_cycles.py")
    target.step("import torch; kept, dropped = (cycle(torch.ones(n << 18)) for n in (64, 96))")
    target.step("kept[0].untyped_storage(), dropped[0].untyped_storage(); gc.collect(); del dropped")
    census = censuses.take(target.pid)
    garbage, kept = owner(census, "cycles that wait for the collector"), owner(census, "__main__.kept")
    assert [garbage["host_bytes"], kept["retained_bytes"]] == pytest.approx([96 * MIB, 64 * MIB], rel=0.02)
    for found in garbage, kept:
        check_freed(target.pid, found, target.step)
