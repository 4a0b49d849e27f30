"""The names of ranks, and the findings of a job as a whole. The GPUs are test doubles."""
import os
import tempfile

import pytest

from support import gpu, harness
from support.environments import env_python
from support.harness import CASES, GIB, MIB, SYSTEM_PYTHON, WORKLOADS, passes_through, run_tool
from support.jobs import (MACHINE, ONLY_LOOPBACK, RANK_KINDS, await_finding, environment,  # noqa: F401
                          ranked_jobs, torchrun)  # noqa: F401
from support.verdicts import SETTLED_S, kinds
from support.web import program

pytestmark = [harness.needs_root, pytest.mark.rejudged]
SLEEPS = "import os, time; print('ready', os.getpid(), flush=True); time.sleep(600)"


def accelerate():
    return (env_python("jax-cuda"), "-m", "accelerate.commands.launch", "--multi_gpu", "--num_processes", 2,
            "--num_machines", 1, "--main_process_ip", "127.0.0.1")


LAUNCHERS = pytest.mark.parametrize("launcher", [pytest.param(lambda: torchrun(2), id="torchrun"),
                                                 harness.extended(accelerate, id="accelerate")])


def names(report):
    return [process["name"] for process in report["processes"]]


def check_every_finding(watcher, pids):
    """Of a job of two ranks with the faults leak, stray and table."""
    _, leak = await_finding(watcher, "leak", lambda leak: leak["holder"] and leak["ranks"] == [0, 1])
    assert leak["holder"].endswith(".seen") and leak["cause"] == "container"
    assert "Both ranks have it" in leak["rank_summary"]
    _, stray = await_finding(watcher, "stray_context")
    assert (stray["pid"], stray["device"], stray["ranks"]) == (pids[1], 0, [1])
    assert stray["bytes"] == gpu.CONTEXT_BYTES
    _, imbalance = await_finding(watcher, "imbalance")
    assert (imbalance["pid"], imbalance["device"], imbalance["ranks"]) == (pids[1], None, [1])
    _, imbalance = await_finding(watcher, "imbalance", lambda imbalance: imbalance["holder"])
    assert imbalance["holder"].endswith(".table") and imbalance["bytes"] == pytest.approx(400 * MIB, rel=0.1)


def check_healthy(watcher):
    watcher.until(lambda report: report["elapsed_s"] > SETTLED_S and not report["still_watching"])
    assert not {kind for report in watcher.reports() for kind in kinds(report)} & {"leak", *RANK_KINDS}


@pytest.mark.parametrize("variables, place", [
    ({"RANK": "11", "LOCAL_RANK": "3", "WORLD_SIZE": "16", "MASTER_ADDR": "n1", "MASTER_PORT": "9"},
     (11, 3, 16, "n1:9")),
    ({"SLURM_PROCID": "5", "SLURM_LOCALID": "1", "SLURM_STEP_NUM_TASKS": "8", "SLURM_JOB_ID": "77",
      "SLURM_STEP_ID": "2"}, (5, 1, 8, "slurm-77.2")),
    ({"SLURM_PROCID": "0", "SLURM_NTASKS": "8", "SLURM_JOB_ID": "77"}, (None, None, None, "slurm-77")),
    ({"PMI_RANK": "2", "PMI_SIZE": "4", "MPI_LOCALRANKID": "0"}, (2, 0, 4, os.uname().nodename)),
    ({"LOCAL_RANK": "1", "NODE_RANK": "0", "WORLD_SIZE": "2"}, (1, 1, 2, os.uname().nodename)),
    ({"RANK": "first", "WORLD_SIZE": "-2"}, (None, None, None, None))])
def test_each_launchers_variables_give_the_rank_and_no_other_is_kept(lab, variables, place):
    target = lab.start(SYSTEM_PYTHON, "-c", SLEEPS, env={**variables, "RANK_TOKEN": "hunter2"})
    watcher = lab.watch(target)
    process, = watcher.report()["processes"]
    assert tuple(process[key] for key in ("rank", "local_rank", "world_size", "job")) == place
    assert process["name"] == ("python3" if place[0] is None else f"rank {place[0]}")
    assert process["host"] == os.uname().nodename and "hunter2" not in "".join(watcher.output)


def test_a_rank_that_is_set_later_is_the_python_and_not_its_shell(lab):
    script = (
        "import os; print('ready', flush=True); input(); os.environ.update(RANK='3', WORLD_SIZE='4'); input()"
    )
    slurm = {"SLURM_PROCID": "1", "SLURM_STEP_NUM_TASKS": "2", "SLURM_JOB_ID": "7"}
    target = lab.start("/bin/sh", "-c", '"$@"; true', "-", SYSTEM_PYTHON, "-c", script, env=slurm)
    watcher = lab.watch(target)
    assert names(watcher.report()) == ["sh of rank 1", "rank 1"]
    target.send()
    watcher.until(lambda report: names(report) == ["sh", "rank 3"])


@pytest.mark.extended
def test_the_ranks_of_mpirun_are_named(lab, jobs):
    target = lab.spawn(*ONLY_LOOPBACK, program("mpirun.openmpi"), "--allow-run-as-root", "--oversubscribe",
                       "-n", 2, SYSTEM_PYTHON, "-c", SLEEPS)
    pids = {jobs.adopt(int(target.expect("ready").split()[1])) for _ in range(2)}
    ranks = lab.watch(target).report()["ranks"]
    assert [rank["rank"] for rank in ranks] == [0, 1] and {rank["pid"] for rank in ranks} == pids


def watch_from_first_cuda_call(jobs, *command):
    """The test double makes a context at once, which on a busy machine is before a new process has probes."""
    child = jobs.lab.spawn(*command, "--wait", env=environment(jobs.lab))
    for _ in range(2):
        jobs.adopt(int(child.expect("waiting").split()[1]))
    watcher = jobs.watch(child.pid)
    child.send()
    return watcher


def test_a_leak_and_a_stray_context_of_one_rank_name_it_and_their_lines(jobs):
    watcher = watch_from_first_cuda_call(jobs, *ONLY_LOOPBACK, *torchrun(2), CASES / "ranks.py")
    report, leak = await_finding(watcher, "leak", lambda leak: leak["holder"])
    assert (leak["ranks"], leak["device"], leak["holder"]) == ([1], 1, "__main__.seen")
    assert leak["rank_summary"] == "Of 2 ranks, only rank 1 shows this."
    report, stray = await_finding(watcher, "stray_context")
    assert (stray["ranks"], stray["device"], stray["bytes"]) == ([1], 0, gpu.CONTEXT_BYTES)
    assert "mem_get_info" in next(frame["source"] for frame in stray["frames"] if frame["origin"] == "user")
    assert [(each["device"], [tenant["name"] for tenant in each["tenants"]]) for each in report["gpus"]] == [
        (0, ["rank 0", "rank 1"]), (1, ["rank 1"])]


def test_a_checkpoint_of_another_gpu_leaves_a_stray_context(jobs):
    source = CASES / "gpu_stray_context.py"
    watcher = watch_from_first_cuda_call(jobs, gpu.pytorch_python(), source)
    _, stray = await_finding(watcher, "stray_context")
    assert stray["device"] == 0 and stray["bytes"] > gpu.CONTEXT_BYTES and stray["ranks"] is None
    assert passes_through(stray, source, "CULPRIT") and "map_location" in stray["advice"]


@LAUNCHERS
def test_a_job_gets_each_finding_once(jobs, launcher):
    child, pids = jobs.start(2, "leak", "stray", "table", launcher=launcher())
    watcher = jobs.watch(child.pid)
    check_every_finding(watcher, pids)
    child.process.kill()
    _, orphan = await_finding(watcher, "orphan", lambda orphan: orphan["ranks"] == [0, 1])
    assert f"pid {child.pid}" in orphan["evidence"] and orphan["bytes"] > 3 * gpu.CONTEXT_BYTES


@LAUNCHERS
def test_a_healthy_pipeline_with_loaders_has_names_and_no_finding(jobs, launcher):
    child, pids = jobs.start(2, "pipeline", "loader", launcher=launcher())
    watcher = jobs.watch(child.pid)
    report = watcher.report()
    assert sorted(names(report)[1:]) == sorted(
        f"{child}rank {rank}"
        for rank in (0, 1)
        for child in ("", "loader worker 0 of ", "loader worker 1 of ")
    )
    assert [(rank["rank"], rank["pid"]) for rank in report["ranks"]] == sorted(pids.items())
    assert report["ranks"][0]["device_bytes"] > report["ranks"][1]["device_bytes"] + 512 * MIB
    check_healthy(watcher)
    assert set(pids.values()) <= {census["pid"] for census in watcher.report()["census"]}


@pytest.mark.extended
def test_eight_ranks_share_one_leak_and_seven_have_a_context_on_the_first_gpu(jobs):
    child, pids = jobs.start(8, "leak", "stray")
    watcher = jobs.watch(child.pid)
    report, leak = await_finding(watcher, "leak", lambda leak: leak["holder"] and len(leak["ranks"]) == 8)
    assert leak["growth_bytes_per_s"] == pytest.approx(8 * 5 * MIB, rel=0.5)
    report, _ = await_finding(watcher, "stray_context", lambda stray: stray["ranks"] == list(range(1, 8)))
    assert [len(each["tenants"]) for each in report["gpus"]] == [8, 1, 1, 1, 1, 1, 1, 1]


def test_a_rank_with_more_on_its_gpu_is_told_which_variable_it_is(lab, jobs):
    child, pids = jobs.start(2, "average")
    neighbour = gpu.start_pytorch(
        lab, "-c", "import torch; x = torch.ones(1, device='cuda'); " + SLEEPS, **MACHINE
    )
    watcher = jobs.watch(child.pid)
    report, finding = await_finding(watcher, "imbalance")
    assert (finding["pid"], finding["device"], finding["bytes"]) == (pids[1], 1, pytest.approx(GIB, rel=0.02))
    assert finding["holder"].endswith(".average") and "del average" in finding["advice"]
    assert [
        (tenant["pid"], tenant["user"], tenant["is_watched"]) for tenant in report["gpus"][0]["tenants"]
    ] == [(pids[0], "root", True), (neighbour.pid, "root", False)]
    assert report["gpus"][0]["unlisted_bytes"] == 0
    text = run_tool("report", lab.recordings[watcher]).stdout
    assert "Rank 1 holds 1.00 GiB more" in text and "(not watched)" in text and "no leak found" not in text


@pytest.mark.parametrize("how", ["spawn", "fork", "nohup"])
def test_a_worker_found_after_its_launcher_has_gone_is_an_orphan_and_a_job_under_nohup_is_none(
    lab, jobs, how
):
    script = lab.folder / "launch.py"
    script.write_text(f"""import multiprocessing, subprocess, sys
def work():
    import torch
    weights = torch.empty(1 << 30, dtype=torch.uint8, device="cuda")
    {SLEEPS}
if __name__ == "__main__" and sys.argv[1] == "work":
    work()
elif __name__ == "__main__" and sys.argv[1] == "nohup":
    subprocess.run(["nohup", sys.executable, __file__, "work"])
elif __name__ == "__main__":
    multiprocessing.get_context(sys.argv[1]).Process(target=work).start()
""")
    launcher = lab.spawn(gpu.pytorch_python(), script, how, env=environment(lab, RANK="0", WORLD_SIZE="2"))
    pid = jobs.adopt(int(launcher.expect("ready").split()[1]))
    launcher.process.kill()
    launcher.wait()
    watcher = jobs.watch(pid)
    if how == "nohup":
        assert "orphan" not in kinds(watcher.until(lambda report: report["elapsed_s"] > 12))
        return
    _, orphan = await_finding(watcher, "orphan")
    assert (orphan["pid"], orphan["bytes"]) == (pid, GIB + gpu.CONTEXT_BYTES) and f"kill {pid}" in orphan[
        "advice"
    ]


@pytest.mark.extended
@pytest.mark.parametrize("faults", [("leak", "stray", "table"), ()], ids=["faulty", "healthy"])
def test_ray_actors_have_their_titles_and_then_their_ranks(lab, jobs, faults):
    # The paths of Ray's sockets must be short.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        target = lab.spawn(*ONLY_LOOPBACK, env_python("ray"), WORKLOADS / "ray_ranks.py", folder, *faults,
                           env=environment(lab, HOME=folder))
        pids = dict(enumerate(jobs.adopt(int(pid)) for pid in target.expect("actors").split()[1:]))
        watcher = jobs.watch(",".join(map(str, pids.values())))
        assert names(watcher.report()) == ["ray::Trainer"] * 2
        target.send()
        report = watcher.until(lambda report: sorted(names(report)) == ["rank 0", "rank 1"])
        assert [process["title"] for process in report["processes"]] == ["ray::Trainer"] * 2
        if faults:
            check_every_finding(watcher, pids)
        else:
            check_healthy(watcher)
        watcher.finish()
        target.kill()
