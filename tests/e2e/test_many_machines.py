"""One job on several machines: its recordings as one report, and its metrics in one Prometheus."""
import contextlib
import json
import os
import re
import subprocess

from support import gpu, harness
from support.browser import Page, chromium  # noqa: F401
from support.harness import GIB, MIB, SYSTEM_PYTHON, TOOL, Watcher, check_ledger, run_tool
from support.jobs import RANKED_JOB, environment, ranked_jobs, torchrun  # noqa: F401
from support.web import HOSTILE, PACKAGING, program, python_frame, wait_for

HOSTS = {"node-a": "10.99.0.1", "node-b": "10.99.0.2"}
PORT = 9400


def machine_report(host_index, step, clock_error_h=0, name="node"):
    """Two ranks of eight, with the same pids on each host. All leak, and rank 5 has a table too."""
    frames = [python_frame("step", 13, "kept.append(batch)")]
    ranks, leaked = [2 * host_index, 2 * host_index + 1], step * MIB
    sizes = [GIB + leaked + (GIB if rank == 5 else 0) for rank in ranks]
    host, where = f"{name}{host_index}", {"cgroup": "/job"}
    return {
        "schema": 1,
        "host": host,
        "elapsed_s": 10.0 * step,
        "time": f"2026-12-25T{10 + clock_error_h}:{step // 6:02}:{step % 6}0Z",
        "processes": [
            {
                "pid": 7 + index,
                "comm": "python",
                "name": f"rank {rank}",
                "host": host,
                "job": "j",
                "rank": rank,
                "world_size": 8,
                "is_rank": True,
                "resident_bytes": size,
                **where,
            }
            for index, (rank, size) in enumerate(zip(ranks, sizes))
        ],
        "totals": [{"layer": "tensor", "bytes": 2 * leaked, "count": 2}],
        "stacks": [
            {"layer": "tensor", "pid": pid, "device": 0, "bytes": leaked, "count": 1, "frames": frames}
            for pid in (7, 8)
        ],
        "findings": [
            {
                "kind": "leak",
                "layer": "tensor",
                "pid": 7,
                "device": 0,
                "bytes": 2 * leaked,
                "job": "j",
                "growth_bytes_per_s": 200,
                "ranks": ranks,
                "message": "It grows.",
                "frames": frames,
            }
        ],
        "census": [
            {
                "pid": 7 + index,
                "host_bytes": size,
                "owners": [
                    {"kind": "variable", "name": "__main__.model", "host_bytes": GIB + leaked},
                    {"kind": "variable", "name": "__main__.table", "host_bytes": size - GIB - leaked},
                ],
            }
            for index, size in enumerate(sizes)
        ],
    }


def save_job(folder, steps=(30, 30, 30, 30), clock_errors_h=(0, 0, 0, 0), name="node"):
    folder.mkdir(exist_ok=True)
    for index, (count, error_h) in enumerate(zip(steps, clock_errors_h)):
        (folder / f"run-{index}.rec").write_text("".join(
            json.dumps(machine_report(index, step, error_h, name)) + "\n" for step in range(1, count + 1)))
    return sorted(folder.iterdir())


def merged(*arguments):
    result = run_tool("report", *arguments, "--json")
    assert result.returncode == 0, result.stderr
    report = json.loads(result.stdout)
    check_ledger(report)
    return report


def test_recordings_with_the_same_pids_are_one_job(tmp_path):
    files = save_job(tmp_path)
    report = merged(*files)
    assert report == merged(tmp_path) == merged(tmp_path / "run-*.rec") == merged(*files, files[0])
    assert [(rank["rank"], rank["host"]) for rank in report["ranks"]] == [
        (n, f"node{n // 2}") for n in range(8)
    ]
    assert len({process["pid"] for process in report["processes"]}) == 8 and not report["notes"]
    assert [process["host_pid"] for process in report["processes"]] == [7, 8] * 4
    leak, imbalance = report["findings"]
    assert (leak["ranks"], leak["bytes"], leak["growth_bytes_per_s"]) == (list(range(8)), 240 * MIB, 800)
    assert (imbalance["ranks"], imbalance["host"], imbalance["holder"]) == ([5], "node2", "__main__.table")
    assert merged(*files, "--at", "100s")["findings"][0]["bytes"] == 80 * MIB
    text = run_tool("report", *files).stdout
    assert "All 8 ranks have it, with 240 MiB in all" in text and "rank 5 (pid 8 on node2)" in text


def test_recordings_that_are_missing_short_or_on_a_wrong_clock_get_notes(tmp_path):
    files = save_job(tmp_path, steps=(30, 30, 12, 30), clock_errors_h=(0, 3, 0, 0))
    files[3].write_bytes(b"\0" * 100)
    report = merged(*files, tmp_path / "absent.rec")
    assert [rank["rank"] for rank in report["ranks"]] == list(range(6)) and report["elapsed_s"] == 300
    for words in ("run-3.rec cannot be read", "absent.rec cannot be read", "run-1.rec is 3.0 h ahead",
                  "run-2.rec ends before the others", "ranks 6-7 of job j are in none"):
        assert sum(words in note for note in report["notes"]) == 1, (words, report["notes"])
    assert len(report["notes"]) == 5
    nothing = run_tool("report", files[3], tmp_path / "absent.rec")
    assert nothing.returncode == 1 and "none of the 2 files can be read" in nothing.stderr


def test_diff_compares_two_jobs(tmp_path):
    old, new = save_job(tmp_path / "old"), save_job(tmp_path / "new", steps=(10,) * 4)
    result = run_tool("diff", tmp_path / "old", tmp_path / "new" / "*.rec", "--json")
    stack, = json.loads(result.stdout)["stacks"]
    assert (stack["old_bytes"], stack["new_bytes"]) == (240 * MIB, 80 * MIB)
    unquoted = run_tool("diff", *old, *new)
    assert unquoted.returncode == 2 and "pattern in quotes" in unquoted.stderr


def test_the_page_charts_all_ranks_and_marks_the_odd_one(tmp_path, browser):
    page, output = Page(browser, tmp_path), tmp_path / "job.html"
    assert not run_tool("report", *save_job(tmp_path / "job", name=HOSTILE), "--format", "html", "--output",
                        output).returncode
    browser.get(output.as_uri())
    assert len(page.all("#rank-chart polyline")) == 8 and page.texts("#rank-chart .odd text") == ["rank 5"]
    assert page.texts("#rank-view td")[0].startswith("rank 5 (pid 8 on </script>")
    assert page.text("#subject") == "8 ranks in 4 recordings" and not browser.get_log("browser")


@harness.needs_root
def test_the_codes_in_a_path_give_each_process_its_own_file(tmp_path):
    command = (
        "--record",
        tmp_path / "%h-%r-%%-5%.rec",
        "--output",
        tmp_path / "%p",
        "--",
        SYSTEM_PYTHON,
        "-c",
        "",
    )
    refused = run_tool(*command, env={})
    assert refused.returncode == 2 and "no launcher has set a rank" in refused.stderr
    with subprocess.Popen([TOOL, *command], env={"RANK": "12"}) as tool:
        assert not tool.wait()
    assert {path.name for path in tmp_path.iterdir()} == {f"{os.uname().nodename}-12-%-5%.rec", str(tool.pid)}


@contextlib.contextmanager
def two_machines():
    """For each host, the words that run a command there. A cable joins the two, and nothing else."""
    spaces = {host: f"memleak-{os.getpid()}-{host}" for host in HOSTS}
    first, second = spaces.values()
    with contextlib.ExitStack() as cleanup:
        for space in spaces.values():
            subprocess.run(["ip", "netns", "add", space], check=True)
            cleanup.callback(subprocess.run, ["ip", "netns", "delete", space])
        subprocess.run(f"ip -n {first} link add eth0 type veth peer eth0 netns {second}".split(), check=True)
        for host, space in spaces.items():
            for words in (f"address add {HOSTS[host]}/24 dev eth0", "link set eth0 up", "link set lo up"):
                subprocess.run(["ip", "-n", space, *words.split()], check=True)
        yield {host: ("nsenter", f"--net=/run/netns/{space}", "unshare", "--uts", "sh", "-c",
                      f'hostname {host} && exec "$@"', "-") for host, space in spaces.items()}


def start_prometheus(lab, machine, token):
    """Its rules are ours, without their waits. Returns a function that gives the answer to a query."""
    rules, config = lab.folder / "rules.yml", lab.folder / "prometheus.yml"
    rules.write_text(re.sub(r"for: \w+", "for: 3s", (PACKAGING / "prometheus-rules.yml").read_text()))
    config.write_text(
        json.dumps(
            {
                "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
                "rule_files": [str(rules)],
                "scrape_configs": [
                    {
                        "job_name": "memleak-gpu",
                        "authorization": {"credentials_file": str(token)},
                        "static_configs": [{"targets": [f"{address}:{PORT}" for address in HOSTS.values()]}],
                    }
                ],
            }
        )
    )
    lab.spawn(
        *machine,
        program("prometheus"),
        f"--config.file={config}",
        "--web.listen-address=127.0.0.1:9090",
        f"--storage.tsdb.path={lab.folder / 'tsdb'}",
    )

    def query(expression):
        answer = subprocess.run(
            [
                *machine,
                program("promtool"),
                "query",
                "instant",
                "--format=json",
                "http://127.0.0.1:9090",
                expression,
            ],
            capture_output=True,
            env={"PATH": os.defpath},
        )
        return [series["metric"] for series in json.loads(answer.stdout or "[]")]
    return query


@harness.needs_root
def test_torchrun_on_two_machines_is_scraped_recorded_and_merged(lab, jobs):
    token, watchers = lab.folder / "token", []
    token.write_text("a-token-for-this-test-only\n")
    token.chmod(0o600)
    with two_machines() as machines:
        for index, (host, machine) in enumerate(machines.items()):
            (lab.folder / host).mkdir()
            launcher = torchrun(1, "--nnodes", 2, "--node-rank", index, "--master-addr", HOSTS["node-a"],
                                "--local-addr", HOSTS[host])
            watchers.append(
                lab.spawn(
                    *machine,
                    TOOL,
                    "--json",
                    "--record",
                    lab.folder / "run-%h.rec",
                    "--listen",
                    f"{HOSTS[host]}:{PORT}",
                    "--token-file",
                    token,
                    1,
                    "--",
                    *launcher,
                    RANKED_JOB,
                    "average",
                    kind=Watcher,
                    env=environment(lab, GLOO_SOCKET_IFNAME="eth0", GPU_DOUBLE_STATE=str(lab.folder / host)),
                )
            )
        pids = {rank: pid for watcher in watchers for rank, pid in jobs.await_ranks(watcher, 1).items()}
        query = start_prometheus(lab, machines["node-a"], token)
        for watcher, pid in zip(watchers, pids.values()):
            watcher.until(lambda report: not report["still_watching"] and any(
                census["pid"] == pid and census["device_bytes"] for census in report["census"]))
        alert, = wait_for(lambda: query('ALERTS{alertname="RankImbalance",alertstate="firing"}'), 1)
        assert (alert["rank"], alert["host"], alert["place"]) == ("1", "node-b", "gpu")
        for panel in json.loads((PACKAGING / "grafana-dashboard.json").read_text())["panels"]:
            expression = panel["targets"][0]["expr"].replace("$instance", ".*").replace("$job_id", ".*")
            assert "rank_bytes" not in expression or query(expression), panel["title"]
    report = merged(lab.folder / "run-node-a.rec", lab.folder / "run-node-b.rec")
    assert [(rank["rank"], rank["host"], rank["pid"]) for rank in report["ranks"]] == [
        (0, "node-a", pids[0]), (1, "node-b", pids[1])]
    imbalance, = gpu.findings(report, "imbalance")
    assert (imbalance["ranks"], imbalance["host"]) == ([1], "node-b") and imbalance["holder"].endswith(
        ".average"
    )
    assert [(each["host"], each["device"]) for each in report["gpus"]] == [("node-a", 0), ("node-b", 0)]
