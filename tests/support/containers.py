"""Memory cgroups below the test's own, and real runc containers in them."""
import contextlib
import json
import os
import re
import shutil
import subprocess
import time
from pathlib import Path

import pytest

from support.harness import IN_GUEST, PATIENCE_S, WORKLOADS, compiled

TENANT = WORKLOADS / "tenant.c"
TENANT_BLOCK = 65536
MOUNT = Path("/sys/fs/cgroup")
PURE_V2 = (MOUNT / "cgroup.controllers").exists()
NOBODY = 65534
MUSL = "/lib/ld-musl-x86_64.so.1"

in_guest = pytest.mark.skipif(not IN_GUEST,
                              reason="watches the whole machine, so it runs only in a guest (make vmtest)")


def own_folders():
    """This process's cgroup in each hierarchy, as (path, folder), by controllers."""
    found = {}
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        mount = MOUNT if PURE_V2 else MOUNT / (controllers.replace("name=", "") or "unified")
        found[controllers] = Path(path), mount / path[1:]
    return found


class Cgroup:
    def __init__(self, relative):
        self.relative = relative
        path, folder = own_folders()["" if PURE_V2 else "memory"]
        self.path, self.folder = str(path / relative), folder / relative

    def create(self):
        if PURE_V2:
            (self.folder.parent / "cgroup.subtree_control").write_text("+memory")
        self.folder.mkdir()
        return self

    def child(self, name):
        return Cgroup(f"{self.relative}/{name}")

    def add(self, pid):
        (self.folder / "cgroup.procs").write_text(str(pid))

    def command(self, *command):
        """The command, started inside this cgroup."""
        return "sh", "-c", 'echo $$ > "$0/cgroup.procs" && exec "$@"', self.folder, *command

    def limit(self, limit_bytes):
        (self.folder / ("memory.max" if PURE_V2 else "memory.limit_in_bytes")).write_text(str(limit_bytes))
        no_swap = self.folder / ("memory.swap.max" if PURE_V2 else "memory.swappiness")
        if no_swap.exists():
            no_swap.write_text("0")

    def remove(self):
        """From every hierarchy, since runc makes it in all of them."""
        deadline = time.monotonic() + PATIENCE_S
        for _, own in own_folders().values():
            while (own / self.relative).exists():
                assert time.monotonic() < deadline, f"{own / self.relative} is still in use"
                for folder, _, _ in os.walk(own / self.relative, topdown=False):
                    with contextlib.suppress(OSError):
                        os.rmdir(folder)
                time.sleep(0.01)


def copy_into(root, source, path):
    (root / path[1:]).parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(source, root / path[1:])


def copy_libraries(root, program):
    for library in re.findall(r"(/\S+) \(0x", subprocess.check_output(["ldd", program], text=True)):
        copy_into(root, library, library)


def build_image(root, libc):
    """A root with the tenant, its libc, and its source at a path that the host does not have."""
    compiler = {"glibc": "gcc", "musl": "musl-gcc"}[libc]
    if not shutil.which(compiler):
        pytest.skip(f"needs {compiler}")
    program = compiled(TENANT, f"-fdebug-prefix-map={WORKLOADS}=/in-container", compiler=compiler,
                       name=f"tenant-{libc}")
    copy_into(root, program, "/tenant")
    copy_into(root, TENANT, "/in-container/tenant.c")
    if libc == "musl":
        copy_into(root, MUSL, MUSL)
    else:
        copy_libraries(root, program)


class Host:
    """A cgroup of the test's own, and the containers in it."""

    def __init__(self, lab):
        self.lab, self.ids = lab, []
        self.runc = ["runc", "--root", str(lab.folder / "runc")]

    def __enter__(self):
        try:
            self.cgroup = Cgroup(f"memleak-gpu-test-{os.getpid()}").create()
        except (OSError, KeyError) as error:
            pytest.skip(f"cannot make a memory cgroup below our own ({error}); make vmtest runs this")
        return self

    def __exit__(self, *_):
        for container_id in self.ids:
            subprocess.run([*self.runc, "delete", "--force", container_id], capture_output=True)
        for child in reversed(self.lab.children):
            child.kill()
        self.lab.children.clear()
        self.cgroup.remove()

    def image(self, libc="glibc"):
        """The lower layer, which the containers of one libc share."""
        root = self.lab.folder / libc
        if not root.exists():
            build_image(root, libc)
        return root

    def run(self, container_id, libc="glibc", uid=0):
        """Starts the tenant with its own pid namespace and overlay root, in a cgroup named as Docker's."""
        if not shutil.which("runc"):
            pytest.skip("needs runc")
        cgroup = self.cgroup.child(f"docker-{container_id}.scope")
        bundle = self.lab.folder / container_id
        for name in ("root", "upper", "work"):
            (bundle / name).mkdir(parents=True)
        (bundle / "config.json").write_text(json.dumps({
            "ociVersion": "1.0.2",
            "root": {"path": "root"},
            "process": {"args": ["/tenant"], "cwd": "/", "user": {"uid": uid, "gid": uid}},
            "mounts": [{"destination": "/proc", "type": "proc", "source": "proc"},
                       {"destination": "/dev", "type": "tmpfs", "source": "tmpfs"}],
            "linux": {"cgroupsPath": cgroup.path if PURE_V2 else cgroup.relative,
                      "namespaces": [{"type": kind} for kind in ("pid", "mount", "ipc", "network")]},
        }))
        self.ids.append(container_id)
        container = self.lab.spawn(
            "unshare", "--mount", "sh", "-c",
            'mount -t overlay -o "lowerdir=$0,upperdir=upper,workdir=work" overlay root && exec "$@"',
            self.image(libc), *self.runc, "run", "--no-new-keyring", container_id, cwd=bundle)
        assert container.expect("ready") == "ready 1"
        container.id, container.cgroup = container_id, cgroup
        container.host_pid = int((cgroup.folder / "cgroup.procs").read_text())
        return container
