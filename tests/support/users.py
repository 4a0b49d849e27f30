"""Other users, and folders that they can reach."""
import os
import tempfile
from pathlib import Path

import pytest

NOBODY, STRANGER = 65534, 54321
UNDER_SUDO = {"SUDO_UID": str(NOBODY), "SUDO_GID": str(NOBODY)}


def as_user(uid):
    """Options for starting a process."""
    return {"user": uid, "group": uid, "extra_groups": []}


def give(path, uid):
    os.chown(path, uid, uid, follow_symlinks=False)
    return path


def plant_link(path, target, uid=NOBODY):
    path.symlink_to(target)
    return give(path, uid)


@pytest.fixture(name="server")
def shared_server(lab):
    """A folder that anyone can enter, with nobody's `home`, a `tmp` for all and root's own `etc`."""
    with tempfile.TemporaryDirectory() as name:
        top = Path(name)
        for folder, mode in ((".", 0o755), ("home", 0o755), ("tmp", 0o1777), ("etc", 0o700)):
            (top / folder).mkdir(exist_ok=True)
            (top / folder).chmod(mode)
        give(top / "home", NOBODY)
        yield top
        # A job that still runs would write to the folder while it is being removed.
        for child in reversed(lab.children):
            child.kill()
