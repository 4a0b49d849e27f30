"""In the job's own cgroup we take at most half of what is free, and give it back as the job grows."""
import json
import re
import signal
from pathlib import Path

import pytest

from support.containers import PURE_V2, TENANT
from support.harness import (CASES, MIB, SYSTEM_PYTHON, TOOL, WORKLOADS, Watcher, compiled, held_at,
                             needs_root, passes_through)
from support.processes import held_still, patched_files, state_of, watch_of
from support.web import wait_for

pytestmark = needs_root
RESIZABLE = WORKLOADS / "resizable.c"
DATASET = SYSTEM_PYTHON, CASES / "many_objects.py", 1_200_000


def numbers(cgroup, name):
    return {key: int(value) for key, value in map(str.split, (cgroup.folder / name).read_text().splitlines())}


def kills(cgroup):
    return numbers(cgroup, "memory.events" if PURE_V2 else "memory.oom_control")["oom_kill"]


def held_bytes(cgroup):
    """All but the file cache, with the kernel's memory and so with BPF maps."""
    stat = numbers(cgroup, "memory.stat")
    if PURE_V2:
        return stat["anon"] + stat["shmem"] + stat["kernel"] - stat["slab_reclaimable"]
    return stat["rss"] + stat["shmem"] + int((cgroup.folder / "memory.kmem.usage_in_bytes").read_text())


def tool_in(lab, cgroup, *arguments):
    return lab.spawn(*cgroup.command(TOOL, "--json", *arguments), kind=Watcher)


def notes(report):
    return " ".join(report["notes"])


def score_of(pid):
    return int(Path(f"/proc/{pid}/oom_score_adj").read_text())


@pytest.mark.parametrize("way", ["census", "watch", "command"])
def test_a_job_near_its_limit_survives_us_and_gets_an_answer(lab, host, way):
    job = lab.start(*host.cgroup.command(*DATASET))
    job_bytes = held_bytes(host.cgroup)
    host.cgroup.limit(job_bytes + 48 * MIB)
    if way == "command":
        job.kill()
        tool = tool_in(lab, host.cgroup, 0.5, "--", *DATASET)
        pid = int(tool.expect("ready").split()[1])
    else:
        tool = tool_in(lab, host.cgroup, *(["census"] if way == "census" else [0.5]), "-p", job.pid)
        pid = job.pid
    if way == "census":
        census, = tool.last_report()["census"]
        assert census["partial"] and census["owners"][0]["name"] == "__main__.dataset"
    else:
        report = tool.until(lambda report: report["no_probes"] and not report["still_watching"])
        assert "memory is short" in notes(report) and report["processes"][0]["rss_bytes"] > job_bytes * 0.9
        wait_for(lambda: held_bytes(host.cgroup) - job_bytes <= 24 * MIB)
    assert kills(host.cgroup) == 0 and state_of(pid) != "Z"


def test_a_level_job_that_nearly_fills_its_cgroup_is_told_so(lab, host):
    job = lab.start(*host.cgroup.command(*DATASET))
    job_bytes = held_bytes(host.cgroup)
    host.cgroup.limit(job_bytes + 3 * MIB)
    near, = lab.watch(job, "--no-census").until(lambda report: report["findings"])["findings"]
    assert (near["kind"], near["cgroup"]) == ("near_limit", host.cgroup.path)
    assert near["bytes"] == pytest.approx(job_bytes, abs=2 * MIB)


def test_the_limit_of_an_ancestor_counts_too(lab, host):
    ours, theirs = (host.cgroup.child(name).create() for name in ("ours", "theirs"))
    job = lab.start(*theirs.command(compiled(RESIZABLE)))
    job.step("100")
    host.cgroup.limit(140 * MIB)
    assert tool_in(lab, ours, "-p", job.pid, 0.5).report()["no_probes"]


def test_the_probes_go_as_the_job_grows_and_come_back_once_it_shrinks(lab, host):
    host.cgroup.limit(300 * MIB)
    job = lab.start(*host.cgroup.command(compiled(RESIZABLE)))
    tool = tool_in(lab, host.cgroup, "-p", job.pid, "-o", 0, 0.2)
    assert not tool.report()["no_probes"] and patched_files(job.pid)
    for size_mib in range(16, 288, 16):
        job.step(str(size_mib))
        tool.until(lambda report: report["processes"][0]["rss_bytes"] >= size_mib * MIB)
    report = tool.until(lambda report: report["no_probes"] and report["account"]["growth_bytes"] > 270 * MIB)
    assert all("short" in note for note in report["notes"]) and report["notes"]
    assert not patched_files(job.pid)
    wait_for(lambda: held_bytes(host.cgroup) <= (272 + 14) * MIB)

    job.step("0")
    report = tool.until(lambda report: not report["no_probes"] and patched_files(job.pid))
    assert "left out the probes" in notes(report) and "quiet enough" not in notes(report)
    sizes_mib = iter(range(1, 100))
    tool.until(lambda report: job.step(str(next(sizes_mib)))
               and held_at(report, "heap", RESIZABLE, "HOLDS")[1])
    assert kills(host.cgroup) == 0


def test_a_leak_keeps_its_line_up_to_the_kill_and_our_share_is_told(lab, host):
    host.cgroup.limit(220 * MIB)
    tool = tool_in(lab, host.cgroup, 0.5, "--", compiled(TENANT))
    tool.expect("ready")
    tool.send("steadily")
    assert tool.wait() == 128 + signal.SIGKILL, tool.stderr
    tool.reader.join()
    report = json.loads(tool.output[-1])
    kill, leak = report["findings"][:2]
    assert (kill["kind"], leak["kind"], report["no_probes"]) == ("oom_kill", "leak", True)
    assert re.search(r"memleak-gpu itself held [\d.]+ MiB under the same limit", kill["message"])
    assert passes_through(leak, TENANT, "CULPRIT")
    assert kills(host.cgroup) == 1 and "killed it because memory ran out" in tool.stderr


def test_a_kill_under_a_limit_that_we_do_not_share_is_not_put_down_to_us(lab, host):
    host.cgroup.limit(64 * MIB)
    job = lab.start(*host.cgroup.command(compiled(RESIZABLE)))
    watcher = lab.watch(job, "--no-probes")
    job.send("100")
    kill = watcher.last_report()["findings"][0]
    assert (kill["kind"], kill["pid"]) == ("oom_kill", job.pid) and "memleak-gpu" not in kill["message"]


def test_without_probes_a_job_that_is_killed_by_hand_is_no_oom_kill(lab, host):
    job = lab.start(*host.cgroup.command(compiled(RESIZABLE)))
    watcher = lab.watch(job, "--no-probes")
    job.kill()
    assert watcher.last_report()["findings"] == []


def test_if_the_kernel_must_kill_it_takes_the_watch_first(lab, host):
    host.cgroup.limit(300 * MIB)
    tool = tool_in(lab, host.cgroup, 0.2, "--", compiled(RESIZABLE))
    pid = int(tool.expect("ready").split()[1])
    tool.report()
    watch = watch_of(tool)
    assert (score_of(watch), score_of(pid), score_of(tool.pid)) == (1000, score_of("self"), score_of("self"))
    # A watch that is held still cannot give way, like one that is too slow for a burst.
    with held_still(watch):
        tool.send("400")
        wait_for(lambda: kills(host.cgroup) == 2)
    assert tool.wait() == 128 + signal.SIGKILL
    assert "killed memleak-gpu's watch" in tool.stderr and "own memory may have been a part" in tool.stderr
