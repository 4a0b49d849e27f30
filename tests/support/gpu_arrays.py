"""Driving a workload that makes GPU arrays on request, and taking its census."""
import json

from support import censuses, gpu


def run(target, *statements):
    """Runs the statements in the workload. Returns its framework's own totals for each GPU."""
    return json.loads(target.step(json.dumps("\n".join(statements))).split(" ", 1)[1])


def take(lab, target):
    census = censuses.take(target.pid, env=gpu.environment(lab))
    assert census["unexplained_device_bytes"] == 0
    return census
