"""The census command, on real processes that are already full."""
import ctypes
import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from support import censuses, gpu, harness
from support.censuses import bytes_within, host_bytes, is_explained, owner
from support.environments import env_python
from support.harness import BUILD, CASES, MIB, SYSTEM_PYTHON, WORKLOADS, compiled, run_tool
from support.memory import kernel_bytes

pytestmark = harness.needs_root

KINDS = WORKLOADS / "census_kinds.py"
GRAPHS = int(os.environ.get("MEMLEAK_GRAPHS", 6))
CENSUSES = int(os.environ.get("MEMLEAK_CENSUSES", 5))


def python_of(environment):
    return env_python(environment) if environment else SYSTEM_PYTHON


def sizes_of(target):
    return json.loads(target.expect("sizes").split(maxsplit=1)[1])


def about(mib, margin=0.1):
    return pytest.approx(mib * MIB, rel=margin)


@pytest.mark.parametrize("environment", [
    None, "python3.9", "python3.15", "python3.14t",
    *(harness.extended(f"python3.{minor}") for minor in range(10, 15))])
def test_each_kind_of_object_has_its_true_size(lab, environment):
    target = lab.start(python_of(environment), KINDS)
    sizes = sizes_of(target)
    census = censuses.take(target.pid)
    # mimalloc rounds a large block up by as much as an eighth, and that part may be resident.
    margin = 0.15 if environment == "python3.14t" else 0.1
    assert {name: bytes_within(census, f"__main__.{name}") for name in sizes} == \
        {name: about(mib, margin) for name, mib in sizes.items()}
    assert host_bytes(census, name="worker.<locals>.scratch") == about(16)
    assert host_bytes(census, kind="garbage") == about(24)
    assert census["host_bytes"] == pytest.approx(kernel_bytes(target.pid), rel=0.01) and is_explained(census)
    assert owner(census, "__main__.failure")["route"] == "exception"
    assert "sk-live" not in json.dumps(census) and "xxxx" not in json.dumps(census)
    (waiting,) = [
        thread for thread in census["threads"] if thread["at"] and thread["at"]["function"] == "worker"
    ]
    assert {waiting["at"]["line"]} == harness.marked_lines(KINDS, "WAITS") and waiting["tid"] not in (
        None,
        target.pid,
    )


def test_a_free_threaded_job_with_running_and_exited_threads(lab):
    target = lab.start(env_python("python3.14t"), WORKLOADS / "free_threads.py",
                       env={**os.environ, "MIMALLOC_PURGE_DELAY": "-1"})
    sizes = sizes_of(target)
    census = censuses.take(target.pid)
    assert {name: bytes_within(census, name) for name in sizes["variables"]} == \
        {name: about(mib) for name, mib in sizes["variables"].items()}
    assert host_bytes(census, kind="garbage") == about(sizes["garbage"])
    # The interpreter has freed an unknown amount as well.
    assert host_bytes(census, name="free in CPython's pools") >= sizes["free"] * MIB
    assert host_bytes(census, kind="native") < 6 * MIB and is_explained(census)
    assert owner(census, "__main__.arrays")["contents"] == "9 arrays, float32[512, 1024]"
    assert owner(census, "__main__.view")["route"] == "view"


def test_another_malloc_changes_no_owner_whose_size_is_plain(lab):
    jemalloc = next(Path("/usr/lib").glob("*/libjemalloc.so.2"), None) or pytest.skip("needs libjemalloc2")
    target = lab.start(SYSTEM_PYTHON, KINDS, env={**os.environ, "LD_PRELOAD": str(jemalloc)})
    sizes = {name: mib for name, mib in sizes_of(target).items() if name != "text_stream"}
    census = censuses.take(target.pid)
    assert {name: bytes_within(census, f"__main__.{name}") for name in sizes} == \
        {name: about(mib) for name, mib in sizes.items()}


@pytest.mark.parametrize("environment", [None, "torch"])
def test_a_full_notebook(lab, environment):
    target = lab.start(python_of(environment), CASES / "full_notebook.py")
    census = censuses.take(target.pid)
    # Strings lost 8 bytes in Python 3.12, which takes these into a smaller size class.
    sizes = {
        "frames": 512,
        "model": 320,
        "heads": 200,
        "last_error": 150,
        "words": 100 if sys.version_info >= (3, 12) else 110,
    }
    assert [(each["name"], each["host_bytes"]) for each in census["owners"][:5]] == \
        [(f"__main__.{name}", about(mib)) for name, mib in sizes.items()], json.dumps(census)[:4000]
    assert host_bytes(census, kind="garbage") == about(80) and is_explained(census)
    frames, heads = owner(census, "__main__.frames"), owner(census, "__main__.heads")
    assert (frames["type"], frames["items"], frames["contents"]) == ("list", 8, "8 arrays, uint8[67108864]")
    assert (frames["shared_with"], frames["retained_bytes"]) == (["__main__.first"], about(448))
    assert (heads["route"], heads["contents"]) == ("view", "8 tensors, uint8[10], each a view of 25.0 MiB")


def test_an_idle_gpu_job(lab):
    target = gpu.start_pytorch(lab, CASES / "cuda_training.py", "idle")
    census = censuses.take(target.pid, env=gpu.environment(lab))
    first = census["owners"][0]
    assert (first["name"], first["device"], first["device_bytes"]) == (
        "__main__.resident_shards",
        0,
        about(3072),
    )
    assert re.fullmatch(r"\d+ tensors, \w+\[\d+\]", first["contents"])
    assert is_explained(census) and census["unexplained_device_bytes"] <= 0.05 * census["device_bytes"]


def test_a_busy_gpu_job_has_its_model_and_no_garbage_there(lab):
    target = gpu.start_pytorch(lab, CASES / "cuda_training.py", "healthy")
    census = censuses.take(target.pid, env=gpu.environment(lab))
    assert owner(census, "main.<locals>.model")["device_bytes"] > 30 * MIB
    assert sum(each["device_bytes"] for each in census["owners"] if each["kind"] == "garbage") == 0


def test_a_trainer_with_adamw_pandas_and_arrow(lab):
    target = lab.start(env_python("ml"), WORKLOADS / "trained_model.py", lab.folder,
                       env={**os.environ, "HF_HUB_OFFLINE": "1"})
    sizes = sizes_of(target)
    target.expect("done")
    census = censuses.take(target.pid)
    assert {name: bytes_within(census, f"__main__.{name}") for name in sizes} == \
        {name: about(size / MIB) for name, size in sizes.items()}
    assert is_explained(census)


@pytest.mark.extended
def test_a_model_and_its_optimizer_keep_their_lasting_names_during_a_callback(lab):
    target = lab.start(env_python("ml"), WORKLOADS / "trained_model.py", lab.folder, "pause",
                       env={**os.environ, "HF_HUB_OFFLINE": "1"})
    names = [each["name"] for each in censuses.take(target.pid)["owners"] if each["host_bytes"] > 100 * MIB
             and each["kind"] == "variable"]
    assert sorted(names) == ["__main__.model", "__main__.trainer.optimizer.optimizer.state"]


@pytest.mark.extended
def test_tensorflows_tensors_on_the_host_belong_to_their_variable(lab):
    script = ("import time, tensorflow; kept = [tensorflow.fill([1 << 16], 1.0 * n) for n in range(400)]; "
              "print('ready', flush=True); time.sleep(1e6)")
    census = censuses.take(lab.start(env_python("tensorflow"), "-c", script).pid)
    assert [each["host_bytes"] for each in census["owners"] if each["type"] == "list"][0] == about(100)


def test_a_jupyter_kernel(lab):
    client = lab.spawn(env_python("ml"), WORKLOADS / "notebook_client.py", lab.folder,
                       env={**os.environ, "IPYTHONDIR": str(lab.folder), "HOME": str(lab.folder)})
    pid = int(client.expect("ready").split()[1])
    try:
        for cell in (
            "import time, numpy",
            "frames = [numpy.ones(8 << 20) for _ in range(5)]",
            "frames",
            "numpy.ones(16 << 20)",
            "numpy.ones(4 << 20)",
            "def fail(batch): 1 / 0",
            "fail(numpy.ones(12 << 20))",
        ):
            client.step(cell)
        census = censuses.take(pid)
        assert [(each["name"], each["host_bytes"]) for each in census["owners"][:2]] == \
            [("__main__.frames", about(320)), ("__main__.Out", about(160))]
        assert "__main__.Out" in census["owners"][0]["shared_with"] and is_explained(census)
        assert re.match(r"sys\.last_", census["owners"][2]["name"]) and census["owners"][2][
            "host_bytes"
        ] == about(96)

        client.step("kept = [];;while True:;;    block = b'x' * 200_000 + bytes(1);;"
                    "    kept.append(block);;    time.sleep(0.02)&")
        watcher = lab.tool("-p", pid, 0.5)
        leak = watcher.until(lambda report: report["findings"] and report["findings"][0]["kept_at"])[
            "findings"
        ][0]
        frame = next(frame for frame in leak["frames"] if frame["origin"] == "user")
        assert (frame["file"], frame["line"], frame["source"]) == (
            "In[8]",
            3,
            "block = b'x' * 200_000 + bytes(1)",
        )
        assert leak["kept_at"] == {
            "file": "In[8]",
            "line": 4,
            "function": "<module>",
            "source": "kept.append(block)",
        }
    finally:
        os.kill(pid, signal.SIGKILL)


def test_a_cxx_program(lab):
    target = lab.start(compiled(WORKLOADS / "sessions.cpp"))
    census = censuses.take(target.pid)
    assert [(each["kind"], each["name"], each["host_bytes"]) for each in census["owners"][:5]] == [
        ("native", "shop::Session", about(100)), ("allocator", "free in glibc's heaps", about(75)),
        ("native", "shop::Index", about(64)), ("native", "shop::Picture", about(48)),
        ("native", "blocks of 32.0 KiB to 64.0 KiB", about(31))]
    assert owner(census, "shop::Session")["items"] == 1024 and is_explained(census)
    assert [thread["tid"] for thread in census["threads"]] == [target.pid]


@pytest.mark.parametrize("environment, graphs", [
    ("torch", 2), harness.extended(None, GRAPHS), harness.extended("torch", GRAPHS)])
def test_deleting_the_top_owner_of_a_random_graph_frees_what_was_predicted(lab, environment, graphs):
    target = lab.start(python_of(environment), WORKLOADS / "random_graph.py")
    for seed in range(graphs):
        target.step(f"build {seed + (1000 if environment else 0)}")
        census = censuses.take(target.pid)
        variables = [each for each in census["owners"] if each["name"].startswith("__main__.root")]
        # The largest may be shared whole, and free nothing. So odd seeds take the one that frees most.
        top = max(variables, key=lambda each: each["retained_bytes" if seed % 2 else "host_bytes"])
        freed = int(target.step(f"delete {top['name']}").split()[1])
        assert freed == pytest.approx(top["retained_bytes"], rel=0.05, abs=MIB / 2), (seed, top)
        assert top["shared_with"] or freed >= 0.9 * top["host_bytes"], (seed, top)


@pytest.mark.parametrize("count", [1, harness.extended(CENSUSES)])
def test_a_job_that_is_training_is_unharmed_and_gets_only_names_that_it_has(lab, count):
    case = CASES / "steady_training.py"
    target = lab.start(env_python("torch"), case, "transformer")
    words = set(re.findall(r"\w+", case.read_text())) | {"__main__", "module", "locals"}
    for _ in range(count):
        census = censuses.take(target.pid)
        for each in census["owners"]:
            assert each["name"].isprintable() and each["host_bytes"] <= census["host_bytes"]
            if each["is_user"]:
                assert set(re.findall(r"\w+", each["name"])[:2]) <= words, each
        assert host_bytes(census, kind="garbage") < 0.02 * census["host_bytes"]
        assert any(each["is_user"] and "tensors" in (each["contents"] or "") for each in census["owners"])
    assert target.process.poll() is None


def take_torn_censuses(target):
    subprocess.run([BUILD / "torn-census", str(target.pid), os.environ.get("MEMLEAK_TEARS", "2")], check=True)


def test_torn_memory_crashes_no_reader(lab):
    target = lab.start(SYSTEM_PYTHON, WORKLOADS / "random_graph.py")
    target.step("build 0")
    take_torn_censuses(target)


def test_torn_memory_of_a_free_threaded_job_crashes_no_reader(lab):
    take_torn_censuses(lab.start(env_python("python3.14t"), WORKLOADS / "free_threads.py"))


def test_a_forked_child_has_its_share_of_what_is_still_common(lab):
    script = ("import os, time; data = b'x' * (200 << 20); "
              "os.fork() and print('ready', flush=True); time.sleep(1e6)")
    target = lab.start(SYSTEM_PYTHON, "-c", script)
    report = json.loads(run_tool("census", "-p", target.pid, "--json").stdout)
    assert [owner(census, "__main__.data")["host_bytes"] for census in report["census"]] == [about(100)] * 2


def test_it_is_saved_and_compared_and_needs_no_bpf(lab):
    script = ("import sys; kept = []; print('ready', flush=True)\n"
              "for _ in sys.stdin: kept.append(b'x' * (30 << 20)); print('done', flush=True)")
    target = lab.start(SYSTEM_PYTHON, "-c", script)
    paths = lab.folder / "old.rec", lab.folder / "new.rec"
    for path in paths:
        target.step()
        taken = subprocess.run(
            [
                "setpriv",
                "--bounding-set=-bpf,-perfmon,-sys_admin",
                harness.TOOL,
                "census",
                "-p",
                str(target.pid),
                "--record",
                path,
            ],
            capture_output=True,
            text=True,
            check=True,
        )
    assert "`__main__.kept` (list of 2): 2 bytes objects" in taken.stdout
    assert run_tool("report", paths[1]).stdout == taken.stdout
    saved = run_tool("report", paths[1], "--json").stdout
    assert (
        json.loads(run_tool("report", "-", "--json", input=saved).stdout)["census"]
        == json.loads(saved)["census"]
    )
    change = json.loads(run_tool("diff", *paths, "--json").stdout)["owners"][0]
    assert (change["name"], change["delta_bytes"]) == ("__main__.kept", about(30))
    assert re.search(
        r"\+30\.0 MiB +30\.0 MiB -> +60\.0 MiB +`__main__.kept`", run_tool("diff", *paths).stdout
    )


def test_a_killed_process_has_no_census_though_its_address_space_is_still_there(lab):
    """The OOM killer takes a victim's pages before it has exited. The test holds one at that point."""
    seize, detach, stop_at_exit = 0x4206, 17, 0x40
    ptrace = ctypes.CDLL(None).ptrace
    target = lab.start(SYSTEM_PYTHON, CASES / "two_leaks.py")
    assert ptrace(seize, target.pid, None, ctypes.c_long(stop_at_exit)) == 0
    os.kill(target.pid, signal.SIGKILL)
    try:
        assert os.WIFSTOPPED(os.waitpid(target.pid, 0)[1])
        result = run_tool("census", "-p", target.pid)
    finally:
        ptrace(detach, target.pid, None, None)
    assert result.returncode == 1 and "it has ended" in result.stderr, result.stdout


def test_bad_requests_name_their_cause(lab):
    for arguments, code, cause in (
        (["census"], 2, "needs a target"),
        (["census", "-p", 4194303], 1, "4194303"),
        (["census", "-p", 1, "--format", "pprof"], 2, "no stacks"),
        (["census", "-p", 1, "--exact"], 2, "does not apply to census"),
    ):
        result = run_tool(*arguments)
        assert result.returncode == code and cause in result.stderr, result.stderr
