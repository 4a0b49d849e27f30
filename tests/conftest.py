"""Fixtures for every test, and the closing line that CI reads."""
import os

import pytest

pytest.register_assert_rewrite("support.verdicts")
from support import containers, harness, verdicts  # noqa: E402

pytest_plugins = ["support.scheduling"]

# OpenMP's idle threads spin by default, which takes the cores from the tests beside them.
os.environ["OMP_WAIT_POLICY"] = "passive"
# With this, print() writes word by word, and the tool's reports would land inside a command's lines.
os.environ.pop("PYTHONUNBUFFERED", None)
# Under `sudo make test` the tool would act for the caller, who cannot use root's scratch folders.
for name in ("SUDO_UID", "SUDO_GID", "SUDO_USER"):
    os.environ.pop(name, None)


@pytest.fixture
def lab(request, tmp_path):
    """Starts processes, and ends each of them when the test is over."""
    with harness.Lab(tmp_path, records=bool(request.node.get_closest_marker("rejudged"))) as opened:
        yield opened
        for watcher, recording in opened.recordings.items():
            verdicts.check_rejudged(watcher, recording)


@pytest.fixture
def host(lab):
    """A memory cgroup of the test's own, for jobs and containers."""
    with containers.Host(lab) as opened:
        yield opened


def pytest_unconfigure(config):
    if hasattr(config, "workerinput"):
        return
    stats = config.pluginmanager.get_plugin("terminalreporter").stats
    passed, failed, skipped = (sum(len(stats.get(key, ())) for key in keys)
                               for keys in (["passed"], ["failed", "error"], ["skipped", "xfailed"]))
    print(f"{passed} passed, {failed} failed, {skipped} skipped")
