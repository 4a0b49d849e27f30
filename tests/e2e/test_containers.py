"""Cgroups, real containers, namespaces, and the road to an OOM kill."""
import os
import secrets
import signal
import subprocess

import pytest

from support.containers import NOBODY, TENANT, TENANT_BLOCK, in_guest
from support.harness import (MIB, PATIENCE_S, TOOL, Watcher, compiled, needs_root, passes_through, run_tool,
                             stacks)

pytestmark = needs_root
EXACT = ("--exact", "-o", 0, "-T", 100)


def new_id(prefix=""):
    return (prefix + secrets.token_hex(32))[:64]


def leaked_blocks(report):
    """By pid, at the marked line."""
    found = {}
    for stack in stacks(report, "heap"):
        if passes_through(stack, TENANT, "CULPRIT"):
            assert stack["bytes"] == stack["count"] * TENANT_BLOCK
            found[stack["pid"]] = found.get(stack["pid"], 0) + stack["count"]
    return found


def processes(report):
    return {process["pid"]: process for process in report["processes"]}


def until_probed(watcher, tenant, pid):
    """A newcomer is listed a moment before its allocator is probed."""
    watcher.until(lambda report: tenant.step("0") and any(
        stack["pid"] == pid and passes_through(stack, TENANT, "PING") for stack in stacks(report, "heap")))


def limits(report):
    return {cgroup["path"]: cgroup["limit_bytes"] for cgroup in report["cgroups"]}


def finding(report, kind):
    return next((found for found in report["findings"] if found["kind"] == kind), None)


def test_three_containers_each_get_their_own_leak(lab, host):
    outsider = lab.start(host.image() / "tenant")
    first, musl = host.run(new_id(), uid=NOBODY), host.run(new_id(), libc="musl")
    watcher = lab.tool("--cgroup", host.cgroup.folder, *EXACT, 0.5)
    watcher.report()
    late = host.run(new_id())
    until_probed(watcher, late, late.host_pid)
    blocks = {first: 30, musl: 50, late: 70}
    outsider.step("90")
    for container, count in blocks.items():
        container.step(str(count))
    report = watcher.finish()

    assert leaked_blocks(report) == {container.host_pid: count for container, count in blocks.items()}
    assert outsider.pid not in {entry["pid"] for entry in report["processes"] + report["stacks"]}
    cgroups = {cgroup["path"]: cgroup for cgroup in report["cgroups"]}
    for container, count in blocks.items():
        process = processes(report)[container.host_pid]
        assert (process["container"], process["cgroup"]) == (container.id, container.cgroup.path)
        assert cgroups[container.cgroup.path]["container"] == container.id
        assert cgroups[container.cgroup.path]["usage_bytes"] >= count * TENANT_BLOCK
    assert processes(report)[first.host_pid]["user"] == "nobody"
    assert processes(report)[musl.host_pid]["allocator"] == "musl"


def test_a_container_is_chosen_by_its_id_and_watched_to_its_end(lab, host):
    shared = secrets.token_hex(5)
    chosen, other = host.run(new_id(shared + "a")), host.run(new_id(shared + "b"))
    ambiguous = run_tool("--container", shared)
    assert ambiguous.returncode == 1 and len(ambiguous.stderr.splitlines()) == 1
    assert all(word in ambiguous.stderr for word in ("ambiguous", chosen.id[:12], other.id[:12]))

    watcher = lab.tool("--container", shared + "a", *EXACT, 0.5)
    watcher.report()
    other.step("9")
    chosen.step("7")
    report = watcher.until(lambda report: leaked_blocks(report) == {chosen.host_pid: 7})
    assert set(processes(report)) == {chosen.host_pid}
    chosen.process.stdin.close()
    watcher.last_report()
    assert "has been removed" in watcher.stderr


def test_processes_are_followed_as_they_join_and_leave(lab, host):
    inside, outside = (host.cgroup.child(name).create() for name in ("inside", "outside"))
    watcher = lab.tool("--cgroup", inside.path, *EXACT, 0.5)
    assert watcher.report()["processes"] == []
    assert "is empty" in watcher.stderr

    tenant = lab.start(compiled(TENANT))
    tenant.step("3")
    inside.add(tenant.pid)
    until_probed(watcher, tenant, tenant.pid)
    tenant.step("5")
    watcher.until(lambda report: leaked_blocks(report) == {tenant.pid: 5})
    outside.add(tenant.pid)
    watcher.until(lambda report: not report["processes"] and not report["stacks"])

    inside.remove()
    watcher.last_report()
    assert "has been removed" in watcher.stderr


@pytest.mark.parametrize("kind", ["cgroup", "container"])
def test_a_missing_target_gets_one_line(kind):
    result = run_tool(f"--{kind}", new_id())
    assert (result.returncode, result.stdout) == (1, "")
    assert f"no such {kind}" in result.stderr and len(result.stderr.splitlines()) == 1


def test_the_tool_runs_in_a_pid_namespace(lab):
    script = 'exec 3<&0; "$0" <&3 & read -r _ <"$1"; shift; exec "$@" -p $!'
    go = lab.folder / "go"
    os.mkfifo(go)
    watcher = lab.spawn("unshare", "--pid", "--fork", "--mount-proc", "sh", "-c", script, compiled(TENANT),
                        go, TOOL, "--json", *EXACT, 0.5, kind=Watcher)
    inner_pid = int(watcher.expect("ready").split()[1])
    go.write_text("\n")
    watcher.report()
    watcher.send("11")
    report = watcher.until(lambda report: leaked_blocks(report) == {inner_pid: 11})
    assert set(processes(report)) == {inner_pid}


def test_the_tool_runs_in_a_cgroup_namespace(lab, host):
    ours, theirs = (host.cgroup.child(name).create() for name in ("ours", "theirs"))
    theirs.limit(64 * MIB)
    tenant = lab.start(*theirs.command(compiled(TENANT)))
    command = ours.command("unshare", "--cgroup", TOOL, "--json", "--cgroup", "/../theirs", *EXACT, 0.5)
    watcher = lab.spawn(*command, kind=Watcher)
    watcher.report()
    tenant.step("4")
    report = watcher.finish()
    assert leaked_blocks(report) == {tenant.pid: 4}
    assert limits(report) == {theirs.path: 64 * MIB}


@pytest.mark.parametrize("source", ["readable", "private", "fifo"])
def test_source_text_is_shown_only_if_the_target_could_read_it(lab, host, source):
    file = host.image() / "in-container" / "tenant.c"
    file.chmod(0o600 if source == "private" else 0o644)
    if source == "fifo":
        file.unlink()
        os.mkfifo(file, 0o644)
    container = host.run(new_id(), uid=NOBODY)
    watcher = lab.spawn(TOOL, "--container", container.id, *EXACT, 0.5)
    watcher.expect("")
    container.step("20")
    watcher.process.send_signal(signal.SIGINT)
    text = "\n".join(iter(lambda: watcher.lines.get(timeout=PATIENCE_S), None))
    assert watcher.wait() == 0
    assert "tenant.c:" in text and container.id[:12] in text
    assert ("last_block = memset" in text) == (source == "readable")


def test_an_oom_kill_is_forecast_and_then_explained(lab, host):
    job = host.cgroup.child("job").create()
    job.limit(100 * MIB)
    tenant = lab.start(*job.command(compiled(TENANT)))
    watcher = lab.tool("--cgroup", host.cgroup.path, 0.25)
    watcher.report()
    tenant.send("steadily")
    forecast = watcher.until(lambda report: finding(report, "oom_forecast") or finding(report, "oom_kill"))
    assert not finding(forecast, "oom_kill"), "it died without a forecast"
    death = watcher.until(lambda report: finding(report, "oom_kill"))

    assert tenant.wait() == -signal.SIGKILL
    cgroup, = forecast["cgroups"]
    assert (cgroup["path"], cgroup["limit_bytes"]) == (job.path, 100 * MIB)
    assert cgroup["seconds_to_limit"] == pytest.approx(death["elapsed_s"] - forecast["elapsed_s"], rel=0.25)
    kill = finding(death, "oom_kill")
    assert (kill["pid"], kill["cgroup"]) == (tenant.pid, job.path)
    assert passes_through(kill, TENANT, "CULPRIT")
    assert limits(death) == {job.path: 100 * MIB}


def test_a_child_that_fills_its_parent_gets_one_forecast_and_its_siblings_none(lab, host):
    parent = host.cgroup.child("parent").create()
    parent.limit(1024 * MIB)
    children = [parent.child(name).create() for name in ("leaker", "first", "second")]
    leaker, *_ = (lab.start(*child.command(compiled(TENANT))) for child in children)
    watcher = lab.tool("--cgroup", host.cgroup.path, 0.5)
    watcher.report()
    leaker.send("steadily")
    report = watcher.until(lambda later: finding(later, "oom_forecast"))
    forecast, = (each for each in report["findings"] if each["kind"] == "oom_forecast")
    assert parent.path in forecast["message"] and "leaker" in forecast["message"] + forecast["evidence"]


@in_guest
def test_all_watches_the_whole_machine(lab, host):
    assert subprocess.check_output(["cat", "/proc/self/cgroup"], text=True) == "0::/\n"
    plain, container = lab.start(compiled(TENANT)), host.run(new_id())
    watcher = lab.tool("--all", *EXACT, 1)
    watcher.report()
    late = host.run(new_id(), libc="musl")
    until_probed(watcher, late, late.host_pid)
    plain.step("10")
    container.step("20")
    late.step("30")
    report = watcher.finish()
    assert leaked_blocks(report) == {plain.pid: 10, container.host_pid: 20, late.host_pid: 30}
    assert processes(report)[container.host_pid]["container"] == container.id
    assert os.getpid() in processes(report)
    assert not {watcher.pid, 2} & set(processes(report))
