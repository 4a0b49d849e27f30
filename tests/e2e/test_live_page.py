"""The served page in a real Chromium, on jobs that run."""
import json
import os
import re
import shutil
import signal

import pytest

from support import gpu
from support.browser import Page, chromium, webdriver  # noqa: F401
from support.harness import CASES, MIB, SYSTEM_PYTHON, TOOL, WORKLOADS, needs_root, run_tool
from support.web import served_url

pytestmark = needs_root
HOSTILE_FILE = "<img src=x onerror=alert(1)>.py"


@pytest.fixture
def page(browser, tmp_path):
    """A request that fails is logged, which is as it should be. A script that fails is not."""
    yield Page(browser, tmp_path)
    browser.get("about:blank")
    assert [entry for entry in browser.get_log("browser") if entry["source"] != "network"] == []


def serve(lab, *arguments, **options):
    return lab.spawn(TOOL, "--listen", "127.0.0.1:0", "--output", "/dev/null", *arguments, **options)


def await_update(page):
    before = page.text("#summary")
    page.until(lambda: page.text("#summary") not in ("", before))


def test_a_leaking_cgroup_from_before_the_first_report_to_after_the_kill(lab, host, page):
    job = host.cgroup.child("job").create()
    job.limit(4096 * MIB)
    script = shutil.copy(CASES / "two_leaks.py", lab.folder / HOSTILE_FILE)
    target = lab.start(*job.command(SYSTEM_PYTHON, script))
    tool = serve(lab, "--cgroup", host.cgroup.path, 1.5)
    page.browser.get(served_url(tool))
    page.shows("#findings", "__main__.images")
    page.shows("#findings", "Running out")
    assert HOSTILE_FILE in page.text("#findings") and not page.all("img")

    page.click("#layer-tabs button", "heap")
    page.click(".frame", "image = ")
    page.click("#lines th button", "Blocks")
    page.click("#chart-tabs button", "By layer")
    page.click("#theme")
    page.one("#search").send_keys("handle")
    for change in await_update, lambda _: page.browser.refresh():
        change(page)
        assert page.one("#search").get_attribute("value") == "handle" and "matches" in page.text("#matched")
        assert page.text(".frame.caller") and "audit.append" not in page.text(".frame")
        assert page.text("#lines th[aria-sort]").strip() == "Blocks"
        assert page.text("#chart-tabs [aria-pressed=true]") == "By layer"
        assert "dark" in page.one("html").get_attribute("class")

    page.one("#chart").send_keys(webdriver.Keys.HOME, webdriver.Keys.ENTER,
                                 webdriver.Keys.END, webdriver.Keys.ENTER)
    await_update(page)
    assert re.search(r"image = .*\+\d+(\.\d+)? MiB", page.text("#changes"), re.S)
    page.browser.execute_script("addEventListener('pagehide', () => sessionStorage.clear())")
    page.browser.refresh()

    resident_kib = re.search(r"RssAnon:\s+(\d+)", open(f"/proc/{target.pid}/status").read())[1]
    job.limit(int(resident_kib) * 1024 + 24 * MIB)
    assert target.wait() == -signal.SIGKILL
    page.shows("#findings", "OOM kill")
    page.shows("#picked", "the last report before the kill")
    assert "image = " in page.text("#lines") and "Leak" in page.text("#findings")

    assert not page.one("#stale").is_displayed()
    os.kill(tool.pid, signal.SIGINT)
    page.shows("#stale:not([hidden])", "The watch ended")


def test_the_kill_of_the_only_process_reaches_the_page_before_we_exit(lab, host, page):
    job = host.cgroup.child("job").create()
    job.limit(4096 * MIB)
    target = lab.start(*job.command(SYSTEM_PYTHON, CASES / "two_leaks.py"))
    tool = serve(lab, "-p", target.pid, 1)
    page.browser.get(served_url(tool))
    page.until(lambda: page.all("#summary"))
    await_update(page)
    resident_kib = re.search(r"RssAnon:\s+(\d+)", open(f"/proc/{target.pid}/status").read())[1]
    job.limit(int(resident_kib) * 1024 + 24 * MIB)
    assert target.wait() == -signal.SIGKILL and tool.wait() == 0
    page.shows("#stale:not([hidden])", "The watch ended")
    assert "OOM kill" in page.text("#findings") and "ended" in page.text("#summary")


def test_the_banner_tells_a_selection_a_silent_tool_a_new_token_and_a_restart_apart(lab, page):
    token, target = lab.folder / "token", lab.start(SYSTEM_PYTHON, CASES / "two_leaks.py")
    tool = serve(lab, "-p", target.pid, "--token-file", token, 0.5)
    url = served_url(tool)
    page.browser.get(f"{url}/?token={token.read_text().strip()}")
    page.until(lambda: page.all("#summary"))
    await_update(page)
    page.one("#chart").send_keys(webdriver.Keys.HOME, webdriver.Keys.ENTER)
    page.browser.execute_script("getSelection().selectAllChildren(document.querySelector('h1'))")
    page.shows("#stale:not([hidden])", "paused while text is selected")
    page.browser.execute_script("getSelection().empty()")
    for token_file, selector, text in ((lab.folder / "other", "#stale:not([hidden])", "refuses this page"),
                                       (token, "#warnings", "was started again")):
        tool.kill()
        page.shows("#stale:not([hidden])", "does not answer")
        tool = serve(
            lab, "-p", target.pid, "--listen", url.removeprefix("http://"), "--token-file", token_file, 0.5
        )
        page.shows(selector, text)
    assert "Pick a moment" in page.text("#picked")


def test_a_plain_recording_keeps_the_last_segments_on_test_doubles(lab, page):
    target = gpu.start_pytorch(lab, WORKLOADS / "cuda_tensors.py")
    target.step("splinter")
    recording, output = lab.folder / "job.rec", lab.folder / "job.html"
    run_tool("-p", target.pid, "--record", recording, 1, 2, env=gpu.environment(lab))
    run_tool("report", recording, "--format", "html", "--output", output)
    page.browser.get(output.as_uri())
    assert "is free between live tensors" in page.text("#gpus") and not page.all("#no-segments")


def test_a_gpus_segments_show_fragmentation_on_test_doubles(lab, page):
    target = gpu.start_pytorch(lab, WORKLOADS / "cuda_tensors.py")
    (allocated, reserved), *_ = json.loads(target.step("splinter").split(" ", 1)[1])
    page.browser.get(served_url(serve(lab, "-p", target.pid, 0.5, env=gpu.environment(lab))))
    page.shows("#gpus", "is free between live tensors")
    drawn, used = page.browser.execute_script(
        "const width = (selector) => [...document.querySelector('.segments').querySelectorAll(selector)]"
        ".reduce((sum, node) => sum + node.getBoundingClientRect().width, 0);"
        "return [width('div'), width('i')]")
    assert used / drawn == pytest.approx(allocated / reserved, abs=0.1) and allocated < reserved / 2


def test_a_page_that_was_opened_by_a_link_with_the_token_updates(lab, page):
    token = lab.folder / "token"
    target = lab.start(SYSTEM_PYTHON, CASES / "two_leaks.py")
    url = served_url(serve(lab, "-p", target.pid, "--token-file", token, 1))
    page.browser.get(f"{url}/?token={token.read_text().strip()}")
    page.until(lambda: page.all("#summary"))
    await_update(page)
    await_update(page)
