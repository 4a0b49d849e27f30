"""`report` and `diff`, on a recording of each format, which must open for ever. None of it needs root."""
import fcntl
import gzip
import json
import os
import pty
import re
import struct
import subprocess
import termios

import pytest

from support import web
from support.harness import PATIENCE_S, TESTS, TOOL, run_tool, stacks

FIXTURE, WITH_SAMPLES = TESTS / "fixtures" / "format-1.rec", TESTS / "fixtures" / "format-2.rec"


def reports(path, *arguments, **options):
    result = run_tool("report", path, "--json", *arguments, **options)
    assert result.returncode == 0, result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


def refusal(*arguments):
    result = run_tool(*arguments)
    assert result.returncode == 1 and result.stdout == "" and result.stderr.count("\n") == 1, result.stderr
    return result.stderr


def on_terminal(*arguments, columns=80, lines=24, **environment):
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", lines, columns, 0, 0))
    with subprocess.Popen([TOOL, *arguments], stdout=theirs, env={"TERM": "xterm", **environment}):
        os.close(theirs)
        output = b""
        try:
            while chunk := os.read(ours, 65536):
                output += chunk
        except OSError:  # how a terminal says that its other end has closed
            pass
    os.close(ours)
    return output.decode()


@pytest.fixture(scope="module")
def recorded():
    return reports(FIXTURE, "-T", "2")


def test_format_1_still_reads_the_same(recorded):
    last = recorded[-1]
    top = stacks(last, "heap")[0]
    assert (len(recorded), last["time"]) == (6, "2026-12-25T07:38:05Z")
    assert (top["bytes"], top["count"]) == (701 * 256 * 1024, 701)
    assert ("score", 13) in [(frame["function"], frame["line"]) for frame in top["frames"]]
    assert last["findings"][0]["kind"] == "leak"
    assert run_tool("report", FIXTURE, "--fail-on-leak").returncode == 3
    assert run_tool("report", FIXTURE, "--fail-on-leak", "--at", "first").returncode == 0


def test_format_2_still_reads_the_same():
    recorded = reports(WITH_SAMPLES)
    assert (len(recorded), recorded[-1]["time"]) == (4, "2026-12-27T11:16:13Z")
    assert stacks(recorded[-1], "heap")[0]["bytes"] == 4456448
    assert [bool(report["findings"]) for report in recorded] == [False, False, True, True]


def test_a_recording_is_judged_again_at_any_time():
    rejudged = reports(WITH_SAMPLES, "--rejudge")
    leak = rejudged[-1]["findings"][0]
    assert leak["kind"] == "leak" and "autograd_sum.py" in leak["message"]
    assert reports(WITH_SAMPLES, "--rejudge", "--at", "last") == rejudged[-1:]
    assert run_tool("report", WITH_SAMPLES, "--rejudge", "--fail-on-leak").returncode == 3
    assert run_tool("report", WITH_SAMPLES, "--rejudge", "--fail-on-leak", "--at", "first").returncode == 0


def test_what_has_no_samples_cannot_be_judged_again(tmp_path):
    assert "format 1" in refusal("report", FIXTURE, "--rejudge")
    (tmp_path / "saved.json").write_text(run_tool("report", WITH_SAMPLES, "--json").stdout)
    assert "saved JSON" in refusal("report", tmp_path / "saved.json", "--rejudge")


def test_at_finds_the_nearest_report(recorded):
    wanted = recorded[2]
    before_end_s = recorded[-1]["elapsed_s"] - wanted["elapsed_s"]
    for at in (f"{wanted['elapsed_s'] + 1:.1f}s", f"-{before_end_s:.1f}",
               wanted["time"], wanted["time"][11:19]):
        assert reports(FIXTURE, "-T", "2", "--at", at, env={"TZ": "UTC"}) == [wanted]
    assert "runs from" in refusal("report", FIXTURE, "--at", "3h")


def test_filters_apply_to_a_recording(recorded):
    [report] = reports(FIXTURE, "--at", "last", "--layers", "heap", "-z", "200K", "-T", "0")
    assert [total["layer"] for total in report["totals"]] == ["heap"]
    assert {stack["bytes"] // stack["count"] for stack in report["stacks"]} == {256 * 1024}
    assert reports(FIXTURE, "-T", "2", "-p", recorded[0]["processes"][0]["pid"]) == recorded
    assert reports(FIXTURE, "-p", "1")[-1]["stacks"] == []


def test_diff_compares_two_times_in_one_file(recorded):
    def heap_change(*arguments):
        return json.loads(run_tool("diff", FIXTURE, "--json", *arguments).stdout)["totals"][0]["delta_bytes"]

    held = [report["totals"][0]["bytes"] for report in recorded]
    assert heap_change() == held[-1] - held[0] > 0
    assert heap_change("--at", "last", "--at", recorded[1]["elapsed_s"]) == held[1] - held[-1]
    assert re.search(r"\+[\d.]+ MiB .* -> .*autograd_sum.py:\d+", run_tool("diff", FIXTURE).stdout)
    assert "No listed stack changed" in run_tool("diff", FIXTURE, FIXTURE).stdout


def test_diff_leaves_out_a_layer_whose_tracking_mode_changed(tmp_path):
    path = web.saved(tmp_path, web.night_that_gets_busy())
    changes = json.loads(run_tool("diff", path, "--json").stdout)
    assert [(stack["layer"], stack["delta_bytes"]) for stack in changes["stacks"]] == [("pages", 285 << 20)]
    assert [(total["layer"], total["recounted"]) for total in changes["totals"]] == [
        ("heap", True), ("pages", False)]
    assert "heap layer is left out" in run_tool("diff", path).stdout


def test_a_cut_recording_opens_with_a_warning(recorded, tmp_path):
    path = tmp_path / "cut.rec"
    path.write_bytes(FIXTURE.read_bytes()[:-1])
    assert reports(path, "-T", "2") == recorded[:-1]
    assert f"cut short after report {len(recorded) - 1}" in run_tool("report", path).stderr


@pytest.mark.parametrize("content, complaint", [
    (b"memleak-gpu rec\n\3\0\0\0", "format version 3"),
    (b"memleak-gpu rec\n\1\0\0\0\7", "cut short"),
    (b'{"schema": 2}\n', "newer version"),
    (b"\x7fELF\2\1\1\0", "neither"),
    (b'{"name": "package.json"}\n', "neither"),
    (b"pid,bytes\n1,2\n", "neither"),
    (b"", "empty"),
])
def test_other_files_are_refused_by_name(tmp_path, content, complaint):
    path = tmp_path / "other"
    path.write_bytes(content)
    message = refusal("report", path)
    assert str(path) in message and complaint in message


def test_bad_paths_get_one_line(tmp_path):
    assert "No such file" in refusal("report", tmp_path / "absent")
    assert "folder" in refusal("diff", FIXTURE, tmp_path)
    copy = tmp_path / "copy.rec"
    copy.write_bytes(FIXTURE.read_bytes())
    assert "being read" in refusal("report", copy, "--output", copy, "--force")
    assert copy.read_bytes() == FIXTURE.read_bytes()


SAVED_FORMS = {
    "plain": lambda lines: "\n".join(lines).encode(),
    "CRLF, blank lines and a BOM": lambda lines: ("\r\n\r\n".join(lines) + "\r\n").encode("utf-8-sig"),
    "UTF-16": lambda lines: "\r\n".join(lines).encode("utf-16"),
    "gzip": lambda lines: gzip.compress("\n".join(lines).encode()),
    "an indented array": lambda lines: json.dumps(list(map(json.loads, lines)), indent=2).encode(),
    "among a command's output": lambda lines: "\nloss {'a': 1} {\n 50%|".join(lines).encode(),
    "cut in a later report": lambda lines: "\n".join([*lines, lines[0][:500]]).encode(),
}


@pytest.mark.parametrize("form", SAVED_FORMS)
def test_saved_json_opens(recorded, tmp_path, form):
    path = tmp_path / "saved.json"
    path.write_bytes(SAVED_FORMS[form](run_tool("report", FIXTURE, "--json", "-T", "2").stdout.splitlines()))
    assert reports(path) == recorded


def test_a_value_that_is_no_number_is_named(recorded, tmp_path):
    path = tmp_path / "edited.json"
    path.write_text(json.dumps({**recorded[0], "elapsed_s": "7.5",
                                "account": {**recorded[0]["account"], "shared_bytes": "n/a"}}))
    [report] = reports(path)
    assert report["elapsed_s"] == 7.5
    assert [note for note in report["notes"] if '"shared_bytes"' in note and "not a valid number" in note]


def test_a_recording_can_come_through_a_pipe():
    piped = subprocess.run([TOOL, "report", "-"], input=FIXTURE.read_bytes(), capture_output=True,
                           timeout=PATIENCE_S)
    assert piped.stdout.decode() == run_tool("report", FIXTURE).stdout != ""


@pytest.mark.parametrize("name, mark", [("html", b"autograd_sum.py"), ("folded", b"autograd_sum.py"),
                                        ("pprof", b"\x1f\x8b")])
def test_a_recording_gives_each_document(tmp_path, name, mark):
    assert run_tool("report", FIXTURE, "--format", name, "--output", tmp_path / name).returncode == 0
    assert mark in (tmp_path / name).read_bytes()


def test_a_terminal_gets_one_screen_and_a_pipe_plain_lines():
    plain = on_terminal("report", FIXTURE, NO_COLOR="1")
    assert len(plain.splitlines()) < 24 and max(map(len, plain.splitlines())) <= 80
    assert "\033" not in plain and re.search("▁.*█ +autograd_sum.py", plain)
    assert re.sub("\033\\[[0-9;]*m", "", coloured := on_terminal("report", FIXTURE)) == plain != coloured
    assert len(on_terminal("report", FIXTURE, "-T", "10").splitlines()) > 24
    assert re.fullmatch("[ -~\n]+", run_tool("report", FIXTURE).stdout)


def test_a_reader_that_has_gone_is_no_error():
    gone, ours = os.pipe()
    os.close(gone)
    result = subprocess.run([TOOL, "report", FIXTURE], stdout=ours, stderr=subprocess.PIPE,
                            timeout=PATIENCE_S)
    os.close(ours)
    assert (result.returncode, result.stderr) == (0, b"")
