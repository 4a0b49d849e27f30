"""Finds the environments that scripts/environments.sh makes."""
import os
from pathlib import Path

import pytest

ENVS = Path(os.environ.get("MEMLEAK_ENVS", "/var/cache/memleak-gpu/envs"))

# Some of these wheels report their use to their makers. Every job that a test starts inherits this.
os.environ.update(ORT_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1", RAY_USAGE_STATS_ENABLED="0",
                  VLLM_NO_USAGE_STATS="1", DO_NOT_TRACK="1")
# Ray would otherwise look for a route to a public address, to learn its own.
os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"


def env_folder(name):
    """The folder of an environment. Skips the test unless it has been made, and to the end."""
    if not (ENVS / name / ".made").exists():
        pytest.skip(f"needs the environment '{name}', which `scripts/environments.sh all` makes")
    return ENVS / name


def env_python(name):
    return env_folder(name) / "bin" / "python"


def env_packages(name):
    """Its site-packages."""
    folder, = env_folder(name).glob("lib/python3.??/site-packages")
    return folder
