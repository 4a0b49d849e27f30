"""The variable that keeps the memory, found in running interpreters."""
import shlex
import shutil

import pytest

from support import harness
from support.environments import ENVS, env_python
from support.harness import CASES, SYSTEM_PYTHON, WORKLOADS

pytestmark = harness.needs_root

SCRIPT = WORKLOADS / "python_holders.py"
# The argument of the workload: the Python that runs it if it is installed, and the holder to find.
ROOTS = {
    "global": ("python3.9", "__main__.results", "dict"),
    "attribute": ("python3.14", "__main__.trainer.log.batches", "deque"),
    "class": ("python3.10", "__main__.Registry.seen", "set"),
    "closure": ("python3.12", "__main__.record.<closure>.events", "list"),
    "local": ("python3.13", "worker.<locals>.seen", "list"),
    "lru_cache": ("python3.11", "__main__.lookup", "lru_cache"),
    "rebound": ("debian", "__main__.history", "list"),
    "native": ("debian", None, None),
}


def holders(report, pid):
    return [holder for holder in report["holders"] if holder["pid"] == pid]


def blames_native_code(report, pid):
    return any(finding["pid"] == pid and finding["cause"] == "unreferenced"
               for finding in report["findings"])


def start_together(lab, commands):
    """One parent for all, so that one wait for a verdict serves them all."""
    jobs = "".join(f"{shlex.join(map(str, command))} & " for command in commands)
    return lab.spawn("sh", "-c", jobs + "wait")


@pytest.fixture(scope="module")
def roots(tmp_path_factory):
    """Each workload's pid, and every report until all of them have had an answer."""
    def python(name):
        return path if (path := ENVS / name / "bin/python").exists() else SYSTEM_PYTHON

    with harness.Lab(tmp_path_factory.mktemp("roots")) as lab:
        # Each runs a copy, since processes that leak at the same line share one finding.
        parent = start_together(lab, ([python(name), shutil.copy(SCRIPT, lab.folder / f"{kind}.py"), kind]
                                      for kind, (name, *_) in ROOTS.items()))
        pids = {kind: int(pid) for _, kind, pid in (parent.expect("ready").split() for _ in ROOTS)}
        reports = []

        def all_answered(report):
            reports.append(report)
            # A census may name the variable before the search has found the container inside it.
            containers = {holder["name"] for holder in report["holders"] if holder["item_types"]}
            named = {finding["pid"] for finding in report["findings"] if finding["holder"] in containers}
            return all(pid in named or blames_native_code(report, pid) for pid in pids.values())

        lab.watch(parent).until(all_answered)
    return pids, reports


@pytest.mark.xdist_group("roots")
@pytest.mark.parametrize("kind", [kind for kind in ROOTS if kind != "native"])
def test_each_kind_of_root(roots, kind):
    pids, reports = roots
    holder = holders(reports[-1], pids[kind])[0]
    assert (holder["name"], holder["type"], holder["item_types"]) == (*ROOTS[kind][1:], "bytes")
    assert holder["items"] >= holder["gained_items"] > 0 and 0 < holder["growth_items_per_s"] < 60


@pytest.mark.xdist_group("roots")
def test_bounded_containers_are_not_blamed_for_a_native_leak(roots):
    pids, reports = roots
    assert blames_native_code(reports[-1], pids["native"])
    assert not any(finding["holder"] for report in reports for finding in report["findings"]
                   if finding["pid"] == pids["native"])


def test_a_list_that_several_threads_of_a_free_threaded_build_fill(lab):
    watcher = lab.watch(lab.start(env_python("python3.14t"), SCRIPT, "threads"))
    report = watcher.until(lambda later: later["findings"] and later["findings"][0]["kept_at"])
    leak, account = report["findings"][0], report["account"]
    assert (leak["cause"], leak["holder"]) == ("container", "__main__.shared")
    assert {leak["kept_at"]["line"]} == harness.marked_lines(SCRIPT, "SHARES")
    assert account["python_arena_bytes"] > account["growth_bytes"] / 2


@pytest.mark.parametrize("case, environment, name, item_types", [
    ("small_objects.py", None, "__main__.fresh_blocks", "int"),
    ("heap_holes.py", "torch", "__main__.peaks", "Tensor"),
    harness.extended("keras_loop.py", "tensorflow", "__main__.tried", "Sequential"),
])
def test_cases(lab, case, environment, name, item_types):
    target = lab.start(env_python(environment) if environment else SYSTEM_PYTHON, CASES / case)
    watcher = lab.watch(target)
    first = watcher.until(lambda report: report["holders"])["holders"][0]
    assert (first["name"], first["type"]) == (name, "list")
    # If a census named the holder, the types of its items come later, from the holder search.
    first = watcher.until(lambda later: later["holders"] and later["holders"][0]["item_types"])["holders"][0]
    assert (first["name"], first["type"], first["item_types"]) == (name, "list", item_types)


@pytest.mark.extended
def test_an_autograd_graph_has_a_holder_and_healthy_jobs_have_none(lab):
    healthy = [[SYSTEM_PYTHON, CASES / "steady_training.py", "mlp"],
               [SYSTEM_PYTHON, CASES / "prefetch_peak.py"], [SYSTEM_PYTHON, CASES / "model_reload.py"]]
    parent = start_together(lab, [[SYSTEM_PYTHON, CASES / "autograd_sum.py"], *healthy])
    pids = [int(parent.expect("ready").split()[1]) for _ in range(1 + len(healthy))]

    def blamed(report):
        assert {holder["name"].rpartition(".")[2] for holder in report["holders"]} <= {"total"}
        return [pid for pid in pids if holders(report, pid)]

    assert len(blamed(lab.watch(parent).until(blamed))) == 1


def test_no_holders_reads_nothing(lab):
    target = lab.start(SYSTEM_PYTHON, SCRIPT, "global")
    refusing, searching = lab.watch(target, "--no-holders", "--verbose"), lab.watch(target, "--verbose")
    searching.until(lambda report: report["holders"])
    assert refusing.finish()["holders"] == []
    assert "holder scan" in searching.stderr and "holder scan" not in refusing.stderr
