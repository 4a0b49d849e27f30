"""Fixtures for every test, and the closing line that CI reads."""
import pytest

from support import harness


@pytest.fixture
def lab(tmp_path):
    """Starts processes, and ends each of them when the test is over."""
    with harness.Lab(tmp_path) as opened:
        yield opened


def pytest_unconfigure(config):
    stats = config.pluginmanager.get_plugin("terminalreporter").stats
    passed, failed, errors, skipped = (len(stats.get(key, ())) for key in
                                       ("passed", "failed", "error", "skipped"))
    print(f"{passed} passed, {failed + errors} failed, {skipped} skipped")
