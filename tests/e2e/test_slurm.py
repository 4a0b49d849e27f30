"""The manual's srun line, on a real Slurm of one node, as an ordinary user. The GPUs are test doubles."""
import json
import os
import shutil
import subprocess

import pytest

from support import gpu, harness
from support.harness import PATIENCE_S, TOOL, run_tool
from support.jobs import ONLY_LOOPBACK, RANKED_JOB, environment, torchrun
from support.users import NOBODY, shared_server  # noqa: F401
from support.web import program, wait_for

pytestmark = [harness.needs_root, pytest.mark.extended]
NODE = os.uname().nodename.split(".")[0]
CONFIGURATION = """ClusterName=test
SlurmctldHost={node}(127.0.0.1)
SlurmUser=root
AuthInfo=socket={folder}/munge.socket
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
StateSaveLocation={folder}/etc/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/etc/slurmctld.pid
SlurmdPidFile={folder}/etc/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
NodeName={node} NodeAddr=127.0.0.1 CPUs=1
PartitionName=all Nodes=ALL Default=YES
"""


def start_slurm(lab, folder):
    """Returns the words that run a command as an ordinary user of it. It has a network of its own."""
    configuration, key = folder / "slurm.conf", folder / "etc" / "munge.key"
    configuration.write_text(CONFIGURATION.format(node=NODE, folder=folder))
    key.write_bytes(os.urandom(64))
    key.chmod(0o600)
    # Slurm looks names up only on a machine that has an address besides 127.0.0.1.
    network = lab.start(
        *ONLY_LOOPBACK, "sh", "-c", "ip address add 10.99.0.1/32 dev lo; echo ready; exec cat"
    )
    inside = "nsenter", f"--net=/proc/{network.pid}/ns/net", "env", f"SLURM_CONF={configuration}"
    lab.spawn(
        program("munged"),
        "--foreground",
        "--force",
        f"--key-file={key}",
        f"--socket={folder}/munge.socket",
        f"--pid-file={folder}/etc/munge.pid",
        f"--seed-file={folder}/etc/munge.seed",
    )
    wait_for((folder / "munge.socket").exists)
    for daemon in ("slurmctld", "slurmd"):
        lab.spawn(*inside, program(daemon), "-D")
    wait_for(lambda: b"idle" in subprocess.run([*inside, "sinfo"], capture_output=True).stdout, 1)
    return *inside, "setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"


@pytest.mark.alone
def test_srun_records_a_torchrun_job_for_an_ordinary_user(lab, server):
    as_user, home = start_slurm(lab, server), server / "home"
    doubles = shutil.copytree(gpu.DOUBLES, server / "doubles")
    variables = environment(lab, LD_LIBRARY_PATH=f"{doubles}/torch:{doubles}", HOME=str(home),
                            GPU_DOUBLE_STATE=str(home), JOB_SECONDS="45")
    command = [*as_user, "srun", shutil.copy(TOOL, server), "--record", "run-%h.rec", "--", *torchrun(2),
               shutil.copy(RANKED_JOB, server), "leak"]
    result = subprocess.run(list(map(str, command)), cwd=home, env=variables, capture_output=True, text=True,
                            timeout=2 * PATIENCE_S)
    assert result.returncode == 0, result.stderr
    recording, = home.glob("run-*.rec")
    assert (recording.name, recording.stat().st_uid) == (f"run-{os.uname().nodename}.rec", NOBODY)
    report = json.loads(run_tool("report", recording, "--json", "--at", "-15s").stdout)
    assert sorted(str(process["rank"]) for process in report["processes"]) == ["0", "1", "None"]
    assert all(rank["job"].startswith("slurm-1:") for rank in report["ranks"])
    leak, = gpu.findings(report, "leak")
    assert leak["ranks"] == [0, 1] and leak["holder"].endswith(".seen")
