"""The man page, the completion and docs/usage.md say what the option table says."""
import re
import shutil
import subprocess

import pytest

from support.harness import TESTS, run_tool

ROOT = TESTS.parent
MAN_PAGE = ROOT / "packaging" / "memleak-gpu.1"


def options_in_help():
    """Each long option, with its letter and the name of its value."""
    found = re.findall(r"^  (?:(-\w), |    )(--[\w-]+)(?: (\S+))?  ", run_tool("--help").stdout, re.MULTILINE)
    assert len(found) > 30
    return {name: (letter, value) for letter, name, value in found}


def completions(*words):
    script = 'source "$0"; COMP_WORDS=(memleak-gpu "$@"); COMP_CWORD=$#; _memleak_gpu; echo "${COMPREPLY[@]}"'
    return subprocess.check_output(["bash", "-c", script, ROOT / "packaging" / "memleak-gpu.bash", *words],
                                   text=True).split()


def test_the_man_page_has_each_option_and_no_other():
    entries = re.findall(r'^\.TP\n\.BR? (?:(-\w) ", " )?(--[\w-]+)', MAN_PAGE.read_text().replace("\\-", "-"),
                         re.MULTILINE)
    assert entries == [(letter, name) for name, (letter, _) in options_in_help().items()]


@pytest.mark.skipif(not shutil.which("groff"), reason="needs groff")
def test_the_man_page_formats_without_a_warning():
    assert subprocess.check_output(["groff", "-man", "-ww", "-z", MAN_PAGE], stderr=subprocess.STDOUT) == b""


def test_the_usage_page_has_each_option():
    text = (ROOT / "docs" / "usage.md").read_text()
    assert [name for name in options_in_help() if not re.search(rf"{name}(?![\w-])", text)] == []


@pytest.mark.parametrize("command", [[], ["census"], ["check"], ["top"], ["report"], ["diff"], ["doctor"]])
def test_completion_offers_what_a_command_takes(command):
    values = {"LIST": "heap", "GROUP": "line", "ORDER": "size", "FORMAT": "json"}
    # The surplus words make each of these a usage error, so that nothing runs.
    taken = {name for name, (_, value) in options_in_help().items()
             if "does not apply" not in run_tool(*command, name, *[values.get(value, "1")] * bool(value),
                                                 *"wxyz").stderr}
    assert set(completions(*command, "--")) == taken


def test_completion_offers_values():
    assert completions("--by", "") == ["stack", "line", "function", "process", "cgroup"]
    assert completions("--format", "=", "h") == ["html"]
    assert completions("--layers", "heap,p") == ["heap,pages", "heap,pinned"]
    assert completions("d") == ["diff", "doctor"]
