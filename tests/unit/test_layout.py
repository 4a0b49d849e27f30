"""The shape of the source, as docs/internals.md describes it."""
import collections
import graphlib
import os
import re
import subprocess

import pytest

from support.harness import BUILD, TESTS

SRC = TESTS.parent / "src"
FILES = sorted(SRC.rglob("*.[ch]"))
# Each folder may include those before it.
ORDER = [
    "base",
    "model",
    "tracker",
    "diagnose",
    "binary",
    "target",
    "symbol",
    "probe",
    "runtime",
    "arch",
    "census",
    "collect",
    "record",
    "output",
    "serve",
    "top",
    "cli",
]
PURE = {"base", "model", "tracker", "diagnose"}
# All that the tracker and the diagnosis may ask of libc and GLib: memory, containers, text and arithmetic.
HARMLESS = re.compile(
    r"(_GLOBAL_OFFSET_TABLE_|__stack_chk_fail|__\w+_chk|__ctype_\w+|__\w+di2|mem\w+|str[a-eg-z]\w*|qsort\w*"
    r"|v?snprintf|g_snprintf|hypot|fabs|floor|ceil|l*round|sqrt|pow|exp|log[12]?0?|fm(in|ax|od)"
    r"|madvise|m(un|re)?map(64)?"
    r"|g_(malloc|realloc|free|memdup|(ptr_)?array|hash_table|queue|s?list|tree|str|ascii|utf8|unichar"
    r"|pattern|(atomic_)?rc_box|direct|int64|qsort|path_get|assertion|mutex)\w*)")


def folder(path):
    return path.relative_to(SRC).parts[0]


@pytest.fixture(scope="module")
def calls():
    """For each C file, what it takes from outside: the name, and the file that has it or None."""
    sources = {str(BUILD / "obj/src" / path.relative_to(SRC).with_suffix(".o")): path
               for path in FILES if path.suffix == ".c"
               and (folder(path) != "arch" or path.parent.name == os.uname().machine)}
    symbols = re.findall(r"^(.+\.o): (\S+) (\S)",
                         subprocess.check_output(["nm", "-AgP", *sources], text=True), re.MULTILINE)
    homes = {name: sources[file] for file, name, kind in symbols if kind != "U"}
    taken = {path: {} for path in sources.values()}
    for file, name, kind in symbols:
        if kind == "U":
            taken[sources[file]][name] = homes.get(name)
    assert taken[SRC / "cli/main.c"]
    return taken


def test_includes_go_one_way():
    assert {folder(path) for path in FILES} == set(ORDER)
    assert [
        f"{path} includes {other}/"
        for path in FILES
        for other in re.findall(r'#include "(\w+)/', path.read_text())
        if other in ORDER and ORDER.index(other) > ORDER.index(folder(path))
    ] == []


def test_no_files_call_each_other_in_a_circle(calls):
    graphlib.TopologicalSorter(
        {path: set(names.values()) - {None} for path, names in calls.items()}
    ).prepare()


def test_the_tracker_and_the_diagnosis_can_reach_no_file_and_no_clock(calls):
    reached = [path for path in calls if folder(path) in ("tracker", "diagnose")]
    for path in reached:
        reached.extend(set(calls[path].values()) - {None} - set(reached))
    assert {folder(path) for path in reached} == PURE
    assert {(path.name, name) for path in reached for name, home in calls[path].items()
            if not home and not HARMLESS.fullmatch(name)} == set()


def test_no_two_structs_share_a_name():
    homes = collections.defaultdict(list)
    for path in FILES:
        for name in re.findall(r"^(?:typedef )?struct (\w+) \{", path.read_text(), re.MULTILINE):
            homes[name].append(str(path.relative_to(SRC)))
    assert {name: paths for name, paths in homes.items() if len(paths) > 1} == {}


def test_every_file_opens_by_saying_what_it_is_for():
    everything = [*FILES, *(TESTS.parent / "bpf").rglob("*.[ch]"), *TESTS.rglob("*.[ch]")]
    assert [str(path) for path in everything if not path.read_text().startswith(("/*", "//"))] == []
