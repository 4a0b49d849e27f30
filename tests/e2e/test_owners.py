"""A rise is divided among its owners, and each owner gets its own line by the addresses of its blocks."""
import json
import os
import shutil

import pytest

from support import gpu, harness, web
from support.gpu import findings
from support.harness import CASES, MIB, SYSTEM_PYTHON, passes_through, run_tool
from support.verdicts import kinds

pytestmark = [harness.needs_root, pytest.mark.rejudged]


def leaks_with_holders(report):
    return [leak for leak in findings(report, "leak") if leak["holder"]]


def test_leaks_at_one_rate_each_get_their_own_holder_and_line(lab):
    source = CASES / "equal_meters.py"
    watcher = lab.watch(lab.start(SYSTEM_PYTHON, source))
    report = watcher.until(lambda report: len(leaks_with_holders(report)) == 4)
    assert sorted(leak["holder"] for leak in findings(report, "leak")) == [
        f"__main__.{name}.values" for name in ("replay", "test", "train", "valid")]
    assert 0.8 <= sum(leak["bytes"] for leak in findings(report, "leak")) / (
        report["account"]["growth_bytes"]) <= 1.1
    for earlier in watcher.reports():
        for leak in leaks_with_holders(earlier):
            assert passes_through(leak, source, f"ALLOCATES {leak['holder'].split('.')[1]}"), leak


def test_the_ledger_has_each_owner_with_the_line_that_fills_it(lab):
    def lines_by_owner(report):
        return {owner["name"]: owner["lines"][0]["frame"] for owner in report["ledger"][0]["owners"]}

    source = CASES / "two_leaks.py"
    watcher = lab.watch(lab.start(SYSTEM_PYTHON, source))
    report = watcher.until(lambda report: leaks_with_holders(report)
                           and lines_by_owner(report).get("__main__.images"))
    assert lines_by_owner(report)["__main__.images"]["line"] in harness.marked_lines(source, "ALLOCATES")
    account, = report["ledger"]
    assert account["bytes"] == report["processes"][0]["resident_bytes"]
    assert max(account["pools"], key=lambda pool: pool["bytes"])["name"] == "heap"
    saved = web.saved(lab.folder, [report])
    assert json.loads(run_tool("report", saved, "--json").stdout)["ledger"] == report["ledger"]


def test_a_leak_that_stops_becomes_a_plateau_at_the_same_line(lab):
    source = CASES / "stops_growing.py"
    watcher = lab.watch(lab.start(SYSTEM_PYTHON, source, 30))
    report = watcher.until(lambda report: "plateau" in kinds(report))
    assert kinds(report) == ["plateau"]
    for earlier in watcher.reports():
        assert all(passes_through(finding, source, "CULPRIT") for finding in earlier["findings"]), earlier


def test_a_main_loop_inside_an_import_is_no_start_up(lab):
    packages = lab.folder / "site-packages"
    packages.mkdir()
    source = shutil.copy(CASES / "two_leaks.py", packages)
    (lab.folder / "launch.py").write_text("import two_leaks\n")
    named, launched = [
        lab.watch(lab.start(SYSTEM_PYTHON, *words, env={**os.environ, "PYTHONPATH": str(packages)}))
        for words in (["-c", "import two_leaks"], [lab.folder / "launch.py"])]
    leak = leaks_with_holders(named.until(leaks_with_holders))[0]
    assert (leak["holder"], leak["kept_at"]["file"]) == ("two_leaks.images", source)
    assert "from two_leaks.py:11" in leak["message"]
    assert leaks_with_holders(launched.until(leaks_with_holders))[0]["holder"] == "two_leaks.images"


def test_diff_takes_a_job_as_it_was_before_it_freed_everything(lab):
    recording, lab.records = lab.folder / "run.rec", False
    lab.tool("--exact", "--record", recording, 0.5, "--", SYSTEM_PYTHON, CASES / "two_leaks.py",
             6).last_report()
    reports = map(json.loads, run_tool("report", recording, "--json").stdout.splitlines())
    most_bytes = max(harness.held_at(report, "heap", CASES / "two_leaks.py", "ALLOCATES")[0]
                     for report in reports)
    changes = json.loads(run_tool("diff", recording, "--json").stdout)["stacks"]
    gained_bytes = sum(change["new_bytes"] for change in changes if change["layer"] == "heap"
                       and passes_through(change, CASES / "two_leaks.py", "ALLOCATES"))
    assert gained_bytes == most_bytes > MIB


@pytest.mark.extended
def test_a_cache_whose_keys_keep_deleted_models_is_something_to_fix(lab):
    target = gpu.start_pytorch(lab, CASES / "gpu_method_cache.py")
    watcher = lab.tool("-p", target.pid, 0.5, env=gpu.environment(lab))
    report = watcher.until(lambda later: later["findings"] and later["findings"][0]["holder"])
    finding = report["findings"][0]
    assert (finding["holder"], finding["device"]) == ("__main__.Detector.anchors", 0)
    assert "its keys keep each object" in finding["advice"] and "Nothing to fix" not in finding["advice"]
    assert report["holders"][0]["retained_device_bytes"] > 32 * MIB


@pytest.mark.extended
def test_one_bug_in_eight_modules_on_the_host_and_the_gpu_is_one_finding(lab):
    source = CASES / "gpu_running_mean.py"
    watcher = lab.tool("-p", gpu.start_pytorch(lab, source).pid, 0.5, env=gpu.environment(lab))
    leak, = findings(watcher.until(leaks_with_holders), "leak")
    assert leak["cause"] == "autograd_graph" and leak["holder"].endswith(".running_mean")
    assert all(len(findings(report, "leak")) <= 1 for report in watcher.reports())
