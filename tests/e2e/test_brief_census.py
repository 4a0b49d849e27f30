"""A census leaves out the libraries' own objects, but only while that cannot change its answer."""
import json

import pytest

from support import censuses, harness
from support.gpu import findings
from support.harness import MIB, SYSTEM_PYTHON, WORKLOADS, run_tool

pytestmark = harness.needs_root

JOB = WORKLOADS / "beside_library.py"
UNREAD = "libraries' objects and other blocks that were not read"


def only_leak_with(watcher, field):
    report = watcher.until(lambda later: any(each[field] for each in findings(later, "leak")))
    leak, = findings(report, "leak")
    return leak


def test_a_brief_census_sizes_the_users_variables_as_a_complete_one_does(lab):
    target = lab.start(SYSTEM_PYTHON, JOB, "user")
    brief, complete = censuses.take(target.pid), censuses.take(target.pid, "--verbose")
    assert brief["is_brief"] and not complete["is_brief"]
    assert brief["objects"] < complete["objects"] / 10 and censuses.is_explained(brief)
    mine, same = (censuses.owner(each, "__main__.mine") for each in (brief, complete))
    for field in "host_bytes", "retained_bytes":
        assert mine[field] == pytest.approx(same[field], rel=0.001) == pytest.approx(300 * MIB, rel=0.01)
    assert mine["release"] == same["release"] == ["del mine", "import gc; gc.collect()"]
    library = censuses.owner(complete, "json.own_objects")
    assert censuses.owner(brief, UNREAD)["host_bytes"] > library["host_bytes"]


@pytest.mark.parametrize("keepers, name, path", [
    ("library", "json.registry", "json.registry"),
    ("user+library", "__main__.mine", "json.registry"),
    ("cycle", "cycles that wait for the collector", None),
])
def test_the_census_reads_on_when_something_else_keeps_much(lab, keepers, name, path):
    census = censuses.take(lab.start(SYSTEM_PYTHON, JOB, keepers).pid)
    largest = census["owners"][0]
    assert not census["is_brief"] and largest["name"] == name
    assert path is None or any(each.startswith(path) for each in largest["paths"])


def test_a_leak_in_the_users_variable_needs_no_complete_census(lab):
    watcher = lab.watch(lab.start(SYSTEM_PYTHON, JOB, "user", "leak"))
    leak = only_leak_with(watcher, "kept_at")
    assert (leak["cause"], leak["holder"]) == ("container", "__main__.mine")
    assert all(census["is_brief"] for report in watcher.reports() for census in report["census"])


@pytest.mark.parametrize("keepers, cause, holder", [("library", "container", "json.registry"),
                                                    ("cycle", "uncollected_cycles", None)])
def test_a_watch_reads_the_libraries_when_no_variable_of_the_users_grows(lab, keepers, cause, holder):
    watcher = lab.watch(lab.start(SYSTEM_PYTHON, JOB, keepers, "leak"))
    leak = only_leak_with(watcher, "cause")
    assert (leak["cause"], leak["holder"]) == (cause, holder)


def test_a_watch_does_not_promise_to_free_what_a_library_keeps_too(lab):
    watcher = lab.watch(lab.start(SYSTEM_PYTHON, JOB, "user+library"))
    census, = watcher.until(lambda report: report["census"])["census"]
    mine = censuses.owner(census, "__main__.mine")
    assert census["is_brief"] and not mine["release"] and mine["retained_bytes"] < MIB


def test_a_diff_of_a_brief_and_a_complete_census_shows_no_change(lab):
    target = lab.start(SYSTEM_PYTHON, JOB, "user")
    brief, complete = lab.folder / "brief.rec", lab.folder / "complete.rec"
    watcher = lab.watch(target, "--record", brief)
    assert watcher.until(lambda report: report["census"])["census"][0]["is_brief"]
    watcher.finish()
    assert run_tool("census", "-p", target.pid, "--record", complete).returncode == 0
    changes = json.loads(run_tool("diff", brief, complete, "--json").stdout)["owners"]
    assert not [each for each in changes if abs(each["new_host_bytes"] - each["old_host_bytes"]) > MIB]
