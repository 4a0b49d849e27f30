"""What servers and clusters have: older kernels and C libraries, images on FUSE, and Go."""
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from support import harness
from support.environments import env_folder
from support.go import compiled_go
from support.harness import CASES, MIB, SYSTEM_PYTHON, WORKLOADS, compiled, held_at, passes_through, stacks
from support.processes import watch_of
from support.users import NOBODY, shared_server  # noqa: F401
from support.verdicts import first_finding

pytestmark = harness.needs_root
TWO_LEAKS = CASES / "two_leaks.py"
LARGE_BLOCKS = WORKLOADS / "large_blocks.c"


def sysroot(version):
    return env_folder(f"glibc-{version}") / "x86_64-conda-linux-gnu/sysroot"


def has_whole_python_stack(report):
    return any(passes_through(stack, TWO_LEAKS, "ALLOCATES") and not stack["truncated"]
               and stack["frames"][-1]["kind"] == "native" for stack in stacks(report, "heap"))


def test_what_linux_5_15_gets_unwinds_native_and_python_stacks(lab):
    watcher = lab.tool("-v", "--exact", 0.5, "--", SYSTEM_PYTHON, TWO_LEAKS,
                       env={**os.environ, "MEMLEAK_GPU_AS_5_15": "1"})
    assert watcher.until(has_whole_python_stack)["accuracy"]["lost_events"] == 0
    assert "loops 0, growing maps 0" in watcher.stderr
    maps = [path.read_text() for path in Path(f"/proc/{watch_of(watcher)}/fdinfo").iterdir()]
    assert set(re.findall(r"(?s)map_type:\t1\n.*?map_flags:\t(\w+)", "".join(maps))) == {"0x0"}


def test_large_blocks_of_an_older_glibc_are_heap(lab):
    root = sysroot("2.28")
    program = compiled(LARGE_BLOCKS, f"--sysroot={root}", f"-B{root}/usr/lib64", f"-L{root}/lib64",
                       f"-L{root}/usr/lib64", f"-Wl,-rpath,{root}/lib64,-I{root}/lib64/ld-linux-x86-64.so.2")
    target = lab.start(program)
    assert "/libc-2.28.so" in Path(f"/proc/{target.pid}/maps").read_text()
    watcher = lab.watch(target, "--exact", "-o", 0)
    target.step()
    report = watcher.until(lambda report: report["account"]["growth_bytes"] > 63 * MIB)
    assert report["account"]["live_heap_bytes"] > 60 * MIB > 60 * report["account"]["own_mapping_bytes"]
    assert held_at(report, "heap", LARGE_BLOCKS, "CULPRIT") == (64 * MIB, 16)


# Alone: when other processes' calls put mappings in windows, this leak can first be called a peak.
@pytest.mark.alone
def test_a_go_heap_is_put_on_its_go_line(lab):
    source = WORKLOADS / "go_heap.go"
    target = lab.start(compiled_go(source, lab.folder))
    _, finding = first_finding(lab.watch(target), ["leak"], source, "CULPRIT")
    assert "go_heap.go:" in finding["message"] and "Go's collector" in finding["advice"]


def can_mount_fuse():
    return (shutil.which("squashfuse") and shutil.which("mksquashfs") and os.path.exists("/dev/fuse")
            and not subprocess.run(["setpriv", f"--reuid={NOBODY}", "unshare", "-Urm", "true"]).returncode)


@pytest.mark.parametrize("options", ["ro", "allow_other"])
def test_a_job_on_squashfuse_in_a_user_namespace_has_its_stacks(lab, server, options):
    """As Apptainer runs it: the program and its C library are in an image that root may not read."""
    if not can_mount_fuse():
        pytest.skip("needs squashfuse, mksquashfs, /dev/fuse and unprivileged user namespaces")
    tree, image, point = server / "tree", server / "image", server / "home"
    tree.mkdir()
    shutil.copy(SYSTEM_PYTHON, tree / "python3")
    shutil.copy("/lib/x86_64-linux-gnu/libc.so.6", tree)
    subprocess.run(["mksquashfs", tree, image, "-quiet", "-no-progress", "-noD"], check=True)
    inner = (f"squashfuse -f -o {options} {image} {point} & "
             f"until [ -e {point}/python3 ]; do sleep 0.1; done; "
             f"PYTHONHOME=/usr LD_LIBRARY_PATH={point} exec {point}/python3 {shutil.copy(TWO_LEAKS, server)}")
    # Any user may open /dev/fuse on most machines. Here that holds in a mount namespace of our own.
    outer = (f"mount -t tmpfs none {server}/tmp && mknod -m 666 {server}/tmp/fuse c 10 229 && "
             f'mount --bind {server}/tmp/fuse /dev/fuse && exec "$@"')
    target = lab.start("unshare", "--mount", "sh", "-c", outer, "-", "setpriv", f"--reuid={NOBODY}",
                       f"--regid={NOBODY}", "--clear-groups", "unshare", "-Urm", "sh", "-c", inner)
    with pytest.raises(PermissionError):
        open(f"/proc/{target.pid}/exe", "rb")
    watcher = lab.watch(target, "--no-children")
    watcher.until(has_whole_python_stack)
    report = watcher.until(lambda report: any(finding["holder"] for finding in report["findings"]))
    assert report["findings"][0]["holder"] == "__main__.images"
    assert not [note for note in report["notes"] if "could not" in note]
