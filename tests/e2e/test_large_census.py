"""The census of processes with more objects than it reads."""
import json

import pytest

from support import censuses, harness
from support.censuses import owner
from support.harness import MIB, SYSTEM_PYTHON, WORKLOADS, compiled, marked_lines, passes_through

pytestmark = harness.needs_root

HEAPS = WORKLOADS / "large_heaps.py"


def sizes_of(target):
    return json.loads(target.expect("sizes").split(maxsplit=1)[1])


def test_data_sets_of_several_shapes_are_estimated_within_five_percent(lab):
    target = lab.start(SYSTEM_PYTHON, HEAPS, 9_000_000, "rows", "nested", "uneven", "garbage")
    sizes = sizes_of(target)
    census = censuses.take(target.pid)
    assert census["objects"] < 1_500_000 and censuses.is_explained(census)
    for shape in "rows", "nested", "uneven":
        found = owner(census, f"__main__.{shape}_set")
        assert found["host_bytes"] == pytest.approx(sizes[shape], rel=0.05), shape
        assert found["estimated"] and 0 < found["error_bytes"] < 0.02 * found["host_bytes"]
    # Cycles that lie among the items of a data set can be missed, and are then traced to no variable.
    assert 50 * MIB < censuses.host_bytes(census, kind="garbage") < 1.05 * sizes["garbage"]


def test_garbage_that_a_stale_pointer_leads_to_has_its_whole_size(lab):
    target = lab.start(SYSTEM_PYTHON, HEAPS, 4_000_000, "rows", "stale")
    census = censuses.take(target.pid)
    assert owner(census, "__main__.rows_set")["estimated"]
    assert censuses.host_bytes(census, kind="garbage") == pytest.approx(64 * MIB, rel=0.02)


def test_one_huge_item_that_a_sample_misses_is_still_counted_once(lab):
    target = lab.start(SYSTEM_PYTHON, HEAPS, 4_000_000, "one_huge")
    size_bytes = sizes_of(target)["one_huge"]
    first, second = censuses.take(target.pid)["owners"][:2]
    assert first["name"] == "Python's bytes objects that were traced to no variable"
    assert first["host_bytes"] + second["host_bytes"] == pytest.approx(size_bytes, rel=0.05)


def test_a_smaller_data_set_is_read_whole(lab):
    target = lab.start(SYSTEM_PYTHON, HEAPS, 400_000, "rows")
    found = owner(censuses.take(target.pid), "__main__.rows_set")
    assert (found["estimated"], found["error_bytes"], found["contents"]) == (False, 0, "100000 dict objects")


def test_millions_of_native_blocks_are_estimated_by_class_and_size(lab):
    target = lab.start(compiled(WORKLOADS / "many_blocks.cpp"), 6_000_000)
    sizes = sizes_of(target)
    census = censuses.take(target.pid)
    assert {name: owner(census, name)["host_bytes"] for name in sizes} == pytest.approx(sizes, rel=0.05)
    assert censuses.is_explained(census)


def test_a_leak_beside_ten_million_objects_has_its_cause_and_its_holder(lab):
    watcher = lab.watch(lab.start(SYSTEM_PYTHON, HEAPS, 10_000_000, "rows", "leak"))
    report = watcher.until(lambda later: later["findings"] and later["findings"][0]["kept_at"])
    leak, = (each for each in report["findings"] if each["kind"] == "leak")
    assert (leak["cause"], leak["holder"]) == ("container", "__main__.kept")
    assert {leak["kept_at"]["line"]} == marked_lines(HEAPS, "CULPRIT")
    assert passes_through(leak, HEAPS, "ALLOCATES")
    assert any("from samples" in note for note in report["notes"])
    assert {holder["name"] for each in watcher.reports() for holder in each["holders"]} == {"__main__.kept"}
