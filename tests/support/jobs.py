"""Jobs of several ranks, on the test doubles of a machine with eight GPUs."""
import contextlib
import os
import signal

import pytest

from support import gpu
from support.harness import WORKLOADS

RANKED_JOB = WORKLOADS / "ranked_job.py"
# A launcher listens on every address that it has.
ONLY_LOOPBACK = "unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "-"
MACHINE = {"GPU_DOUBLE_REACH": "01234567"}
RANK_KINDS = {"imbalance", "stray_context", "orphan"}


def torchrun(rank_count, *options):
    return (gpu.pytorch_python(), "-m", "torch.distributed.run", "--nproc-per-node", rank_count,
            *(options or ("--master-addr", "127.0.0.1", "--local-addr", "127.0.0.1")))


def environment(lab, **extra):
    return gpu.pytorch_environment(lab, **{"GLOO_SOCKET_IFNAME": "lo", **MACHINE, **extra})


class Jobs:
    """torchrun gives each rank a session of its own, so ending the launcher's does not end those."""

    def __init__(self, lab):
        self.lab, self.handles = lab, []

    def adopt(self, pid):
        self.handles.append(os.pidfd_open(pid))
        return pid

    def await_ranks(self, launcher, count):
        """The pids of the ranks, by their numbers."""
        ready = [launcher.expect("ready").split() for _ in range(count)]
        return {int(rank): self.adopt(int(pid)) for _, rank, pid in ready}

    def start(self, count, *faults, launcher=None, **variables):
        child = self.lab.spawn(*ONLY_LOOPBACK, *(launcher or torchrun(count)), RANKED_JOB, *faults,
                               env=environment(self.lab, **variables))
        return child, self.await_ranks(child, count)

    def watch(self, pid, *arguments):
        watcher = self.lab.tool("-p", pid, *arguments, 0.5, env=gpu.environment(self.lab, **MACHINE))
        watcher.report()
        return watcher

    def close(self):
        for handle in self.handles:
            with contextlib.suppress(ProcessLookupError):
                signal.pidfd_send_signal(handle, signal.SIGKILL)
            os.close(handle)


@pytest.fixture(name="jobs")
def ranked_jobs(lab):
    with contextlib.closing(Jobs(lab)) as opened:
        yield opened


def await_finding(watcher, kind, condition=bool):
    """The first report that has such a finding, and that finding, which must be the only one of its kind."""
    report = watcher.until(lambda later: any(map(condition, gpu.findings(later, kind))))
    finding, = gpu.findings(report, kind)
    return report, finding
