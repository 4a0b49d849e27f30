"""Installing with pip, as an ordinary user in a new venv outside the checkout."""
import os
import shutil
import subprocess
import zipfile

import pytest

from support.environments import env_folder, env_python
from support.harness import BUILD, SYSTEM_PYTHON, TESTS, Watcher, needs_root, run_tool
from support.users import NOBODY, as_user, shared_server  # noqa: F401

pytestmark = needs_root
CHECKOUT = TESTS.parent
EXAMPLE = CHECKOUT / "examples" / "leaky_server.py"


@pytest.fixture
def wheel():
    found = list(BUILD.glob("memleak_gpu-*-manylinux_2_28_x86_64.whl"))
    if not found:
        pytest.skip("needs `make wheel`, which takes Debian 12 and micromamba")
    return max(found, key=os.path.getmtime)


def pip_install(server, *arguments, uid=NOBODY, **variables):
    venv = server / "home" / "venv"
    options = {"cwd": server / "home", "env": {**os.environ, "HOME": str(server / "home"), **variables},
               "text": True, **as_user(uid)}
    subprocess.run([SYSTEM_PYTHON, "-m", "venv", venv], check=True, **options)
    result = subprocess.run([venv / "bin/pip", "install", "--no-cache-dir", *arguments],
                            stdout=subprocess.PIPE, stderr=subprocess.STDOUT, **options)
    return result, venv / "bin" / "memleak-gpu"


def on_glibc_2_28(server):
    """Words before a command that give it that glibc. It probes its own file, so no loader may run it."""
    libraries = server / "glibc"
    shutil.copytree(
        env_folder("glibc-2.28") / "x86_64-conda-linux-gnu/sysroot/lib64",
        libraries,
        symlinks=True,
        ignore=shutil.ignore_patterns("locale", "gconv", "*.a"),
    )
    script = (
        'mount --bind "$0/ld-linux-x86-64.so.2" /lib64/ld-linux-x86-64.so.2 && LD_LIBRARY_PATH=$0 exec "$@"'
    )
    return ["unshare", "--mount", "sh", "-c", script, libraries]


@pytest.mark.parametrize("glibc", ["this", "2.28"])
@pytest.mark.parametrize("uid", [0, NOBODY], ids=["root", "user"])
def test_the_wheel_finds_the_examples_leak(lab, server, wheel, glibc, uid):
    result, program = pip_install(server, "--no-index", shutil.copy(wheel, server))
    assert result.returncode == 0, result.stdout
    # Debian's Python needs a newer glibc, and conda-forge's does not. Only our own programs need the old one.
    python, before = (
        (SYSTEM_PYTHON, []) if glibc == "this" else (env_python("python3.11"), on_glibc_2_28(server))
    )
    as_uid = [
        python,
        "-c",
        f"import os, sys; os.setgid({uid}); os.setuid({uid}); os.execv(sys.argv[1], sys.argv[1:])",
    ]
    watcher = lab.spawn(
        *before,
        *as_uid,
        program,
        "--json",
        0.5,
        "--",
        python,
        shutil.copy(EXAMPLE, server),
        600,
        kind=Watcher,
        cwd=server,
    )
    report = watcher.until(lambda report: any(
        finding["kept_at"] and (finding["frames"] or uid) for finding in report["findings"]))
    assert report["findings"][0]["kind"] == "leak" and report["findings"][0]["holder"]
    with open(f"/proc/{watcher.pid}/maps") as maps:
        assert ("libc-2.28.so" in maps.read()) == (glibc == "2.28")


def test_auditwheel_accepts_it_and_it_has_the_version_and_the_licences(wheel):
    shown = subprocess.check_output([env_python("auditwheel"), "-m", "auditwheel", "show", wheel], text=True)
    assert 'platform tag: "manylinux_2_28_x86_64"' in " ".join(shown.split())
    assert wheel.name.split("-")[1] == run_tool("--version").stdout.split()[1]
    archives = {name.rpartition("/")[2][:-4] for name in zipfile.ZipFile(wheel).namelist()
                if "/licenses/lib" in name}
    manual = (CHECKOUT / "docs" / "install.md").read_text()
    assert "libbpf" in archives and [name for name in archives if f"`{name}`" not in manual] == []


needs_git = pytest.mark.skipif(not (CHECKOUT / ".git").exists() or not shutil.which("git"),
                               reason="needs a checkout")


@needs_git
@pytest.mark.extended
def test_from_git_it_builds_or_names_what_is_missing(server):
    source = f"git+{CHECKOUT.as_uri()}"
    result, _ = pip_install(server, source, uid=0, CLANG="no-such-clang", PKG_CONFIG_LIBDIR="/nonexistent")
    assert result.returncode and all(
        word in result.stdout for word in ("no-such-clang", "libbpf", "setup.sh")
    )
    result, program = pip_install(server, source, uid=0, CFLAGS="-O0")
    assert result.returncode == 0, result.stdout
    assert subprocess.check_output([program, "--version"], text=True) == run_tool("--version").stdout
