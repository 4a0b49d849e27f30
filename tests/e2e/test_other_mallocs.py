"""The census and the watch, on processes whose malloc is jemalloc, tcmalloc or mimalloc.

MEMLEAK_MALLOCS may list the paths of further builds of them, separated by colons.
"""
import json
import os
import re
import subprocess
from pathlib import Path

import pytest

from support import censuses, harness
from support.censuses import host_bytes, is_explained, owner
from support.harness import BUILD, MIB, SYSTEM_PYTHON, WORKLOADS, compiled
from support.memory import kernel_bytes
from support.web import wait_for

pytestmark = harness.needs_root

HOLDER, GROWER = WORKLOADS / "other_malloc.py", WORKLOADS / "other_malloc_growth.c"
JEMALLOC, TCMALLOC, MIMALLOC = "libjemalloc.so.2", "libtcmalloc_minimal.so.4", "libmimalloc.so.[23]"
MORE = [path for path in os.environ.get("MEMLEAK_MALLOCS", "").split(":") if path]
LIBRARIES = [JEMALLOC, TCMALLOC, MIMALLOC, *MORE]
# With these settings no allocator returns pages by itself, so the sizes do not depend on time.
KEEPING = {"MALLOC_CONF": "dirty_decay_ms:-1,muzzy_decay_ms:-1,oversize_threshold:0,"
                          "lg_extent_max_active_fit:40",
           "TCMALLOC_RELEASE_RATE": "0", "MIMALLOC_PURGE_DELAY": "9000000",
           "MIMALLOC_DECOMMIT_DELAY": "9000000", "MIMALLOC_SEGMENT_DECOMMIT_DELAY": "9000000"}


def name_of(library):
    return re.match(r"lib(\w\wmalloc)", Path(library).name)[1]


def preloading(library, settings=KEEPING):
    path = library if library in MORE else next(Path("/usr/lib").glob(f"*/{library}"), None)
    return {**os.environ, **settings, "LD_PRELOAD": str(path or pytest.skip(f"needs {library}"))}


def about(mib):
    return pytest.approx(mib * MIB, rel=0.1)


def finding_with_cause(watcher, evidence=""):
    def explained(report):
        return [each for each in report["findings"]
                if each["cause"] and each["kind"] != "oom_forecast" and evidence in each["evidence"]]

    return explained(watcher.until(explained))[0]


@pytest.mark.parametrize("library", LIBRARIES)
def test_live_and_free_bytes_and_the_statement_that_returns_them(lab, library):
    name = name_of(library)
    target = lab.start(SYSTEM_PYTHON, HOLDER, env=preloading(library))
    own_figure = json.loads(target.step("pass").split()[1])
    census = censuses.take(target.pid)
    assert is_explained(census)
    assert host_bytes(census, name="__main__.records") == about(16)
    assert host_bytes(census, name="__main__.stream") == about(16)
    assert host_bytes(census, kind="native", name="blocks of 256 B to 512 B") == about(20)
    assert host_bytes(census, kind="native", name="blocks of 1.00 MiB to 2.00 MiB") == about(24)
    # A few MiB of the freed blocks wait in the thread's cache, where they count as in use.
    assert host_bytes(census, kind="native") == about(20 + 32 + 24)
    assert host_bytes(census, kind="allocator", type=name) == pytest.approx((32 + 96) * MIB, rel=0.15)
    unused = owner(census, f"free in {name}'s unused pages")
    live_mib = float(re.fullmatch(r"its blocks in use hold (\S+) MiB", unused["contents"])[1])
    assert live_mib * MIB == pytest.approx(own_figure or 110 * MIB, rel=0.06)

    before = kernel_bytes(target.pid)
    target.step("; ".join(unused["release"]))
    returned = before - kernel_bytes(target.pid)
    left = host_bytes(censuses.take(target.pid), name=unused["name"])
    assert returned == pytest.approx(unused["host_bytes"] - left, abs=4 * MIB)
    # Up to 2.1.2, mimalloc keeps the unused pages of a 32 MiB segment that is still in use.
    assert left <= (33 if name == "mimalloc" else 1) * MIB


@pytest.mark.parametrize("library", [JEMALLOC, harness.extended(TCMALLOC), harness.extended(MIMALLOC)])
def test_torn_records_crash_no_reader(lab, library):
    target = lab.start(SYSTEM_PYTHON, HOLDER, env=preloading(library))
    subprocess.run([BUILD / "torn-census", str(target.pid), os.environ.get("MEMLEAK_TEARS", "1")], check=True)


@pytest.mark.rejudged
@pytest.mark.parametrize("library", [TCMALLOC, harness.extended(JEMALLOC), harness.extended(MIMALLOC)])
@pytest.mark.parametrize("way", ["once", harness.extended("batches")])
def test_a_watch_calls_free_pages_fragmentation_and_its_setting_helps(lab, library, way):
    target = lab.start(compiled(GROWER), env=preloading(library))
    watcher = lab.watch(target)
    target.send(way)
    finding = finding_with_cause(watcher, f"free in {name_of(library)}'s unused pages")
    assert (finding["kind"], finding["cause"]) == ("fragmentation", "allocator")
    assert re.search(r"`(mallctl|MallocExtension_ReleaseFreeMemory|mi_collect)\(", finding["advice"])
    target.kill()

    settings = dict(re.findall(r"([A-Z_]+)=(\S+?)\.?(?: |$)", finding["advice"]))
    target = lab.start(SYSTEM_PYTHON, HOLDER, env=preloading(library, settings))
    wait_for(lambda: host_bytes(censuses.take(target.pid), type=name_of(library)) < 48 * MIB)


@pytest.mark.parametrize("library", [JEMALLOC, harness.extended(TCMALLOC), harness.extended(MIMALLOC), *MORE])
def test_lost_blocks_are_still_a_leak(lab, library):
    target = lab.start(compiled(GROWER), env=preloading(library))
    watcher = lab.watch(target)
    target.send("lose")
    finding = finding_with_cause(watcher)
    assert (finding["kind"], finding["cause"]) == ("leak", "unreferenced")
