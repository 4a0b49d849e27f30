"""No other user can lead what we write into a file of their choice."""
import os
import subprocess

import pytest

from support.harness import TOOL, WORKLOADS, compiled, needs_root, run_tool
from support.users import NOBODY, STRANGER, UNDER_SUDO, give, plant_link, shared_server  # noqa: F401
from support.web import exported, server_night, wait_for

pytestmark = needs_root
LEAK = WORKLOADS / "named_leak.c"
PRECIOUS = "root's own\n"


@pytest.fixture
def victim(server):
    (server / "etc" / "out").write_text(PRECIOUS)
    return server / "etc" / "out"


@pytest.fixture
def saved(server):
    return exported(server, "json", server_night())


def link_to_file(server):
    return plant_link(server / "home" / "out", server / "etc" / "out")


def link_in_tmp(server):
    return plant_link(server / "tmp" / "out", "../etc/out")


def link_to_folder(server):
    return plant_link(server / "home" / "logs", server / "etc") / "out"


def renamed_link_of_roots(server):
    return plant_link(server / "home" / "out", server / "etc" / "out", uid=0)


def behind_a_link_of_roots(server):
    return plant_link(server / "latest", link_to_file(server), uid=0)


def hard_link(server):
    os.link(server / "etc" / "out", server / "home" / "out")
    return server / "home" / "out"


def assert_refused(result):
    assert result.returncode == 1 and "another user" in result.stderr, result.stderr


@pytest.mark.parametrize("plant", [link_to_file, link_in_tmp, link_to_folder, renamed_link_of_roots,
                                   behind_a_link_of_roots, hard_link])
def test_a_planted_link_is_refused(lab, server, victim, saved, plant):
    path = plant(server)
    for command in (["report", saved, "--format", "html", "--output"], ["diff", saved, "--output"],
                    ["-p", lab.start(compiled(LEAK)).pid, 0.1, 1, "--record"]):
        result = run_tool(*command, path, "--force")
        assert victim.read_text() == PRECIOUS
        assert_refused(result)


def test_under_sudo_a_stranger_cannot_aim_at_the_callers_files(server, saved):
    own = server / "home" / "thesis"
    own.write_text(PRECIOUS)
    saved.chmod(0o644)
    link = plant_link(server / "tmp" / "out", give(own, NOBODY), uid=STRANGER)
    assert_refused(run_tool("report", saved, "--output", link, "--force", env=UNDER_SUDO))
    assert own.read_text() == PRECIOUS


def test_a_file_that_a_stranger_left_in_tmp_gets_no_report(server, saved):
    path = server / "tmp" / "out"
    path.touch()
    assert_refused(run_tool("report", saved, "--output", give(path, STRANGER)))
    assert path.read_text() == ""


@pytest.mark.parametrize("swapped", ["file", "folder"])
def test_a_link_swapped_in_during_the_run_is_not_followed(lab, server, victim, swapped):
    folder = server / "home" / "logs"
    folder.mkdir()
    page = give(folder, NOBODY) / "out"
    watcher = lab.spawn(TOOL, "-p", lab.start(compiled(LEAK)).pid, "--format", "html", "--output", page, 0.1)
    wait_for(lambda: page.exists() and page.stat().st_size)
    if swapped == "file":
        plant_link(folder / "link", victim).rename(page)
    else:
        page = folder.rename(server / "home" / "moved") / "out"
        plant_link(folder, victim.parent)
    before = page.read_bytes()
    wait_for(lambda: page.read_bytes() != before or victim.read_text() != PRECIOUS)
    watcher.process.terminate()
    assert watcher.wait() == 0, watcher.stderr
    assert victim.read_text() == PRECIOUS and os.listdir(victim.parent) == ["out"]
    assert "</html>" in page.read_text()


def test_our_own_links_and_descriptors_still_work(server, victim, saved):
    link = plant_link(server / "latest", plant_link(server / "logs", "etc", uid=0) / "out", uid=0)
    assert run_tool("report", saved, "--format", "html", "--output", link, "--force").returncode == 0
    assert link.is_symlink() and "</html>" in victim.read_text()
    assert "score" in run_tool("report", saved, "--output", "/dev/stderr").stderr
    piped = subprocess.check_output(["bash", "-c", '"$0" report "$1" --output >(cat)', TOOL, saved])
    assert b"score" in piped
    with open(server / "page", "w") as page:
        run_tool("report", saved, "--format", "html", "--output", f"/dev/fd/{page.fileno()}",
                 pass_fds=[page.fileno()])
    assert "</html>" in (server / "page").read_text()


def test_a_loop_of_links_gets_a_message(server, saved):
    result = run_tool("report", saved, "--output", plant_link(server / "loop", "loop", uid=0))
    assert result.returncode == 1 and "symbolic links" in result.stderr
