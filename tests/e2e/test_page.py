"""The HTML report, in a real Chromium."""
import re

import pytest

from support.browser import Page, chromium, webdriver  # noqa: F401
from support.harness import MIB, TESTS, run_tool
from support.web import HOSTILE, HOSTILE_SHOWN, exported, night_that_gets_busy, python_frame, server_night

pytestmark = pytest.mark.xdist_group("browser")
Keys = webdriver.Keys


@pytest.fixture
def page(browser, tmp_path):
    """Each test also proves that the page logged nothing and fetched nothing."""
    yield Page(browser, tmp_path)
    assert browser.get_log("browser") == []
    assert browser.execute_script("return performance.getEntriesByType('resource')") == []


def test_findings_come_with_their_line_holder_and_next_step(page):
    page.open(server_night())
    leak, forecast, kill = page.texts(".finding")
    for part in ("Leak", "300 MiB", "+3.00 MiB/s", "/app/train.py:13", "x = score()", "Its floor rose twice.",
                 "Call .item().", "__main__.score (list of Tensor) gained 37 items", "correlation"):
        assert part in leak
    assert "3 min" in forecast
    assert "Largest at that instant" in kill and "100 MiB" in kill and "__main__" not in kill
    assert "score docker 520 MiB 1.00 GiB 9.00 GiB +3.00 MiB/s 3 min Leak" in " ".join(
        page.texts("#containers tbody tr")[0].split())
    assert "GPU 0 9.00 GiB 5.00 GiB 3.00 GiB" in page.one("#gpus").text


def test_timeline_has_kinds_limits_and_kills(page):
    page.open(server_night())
    assert page.texts("#chart .alarm") == ["limit of 1.00 GiB", "OOM kill"]
    page.one("#chart-tabs button", "Host memory").click()
    assert "Live heap\n~400 MiB" in page.texts("#legend p")
    assert "Unexplained\n~ -4.00 MiB" in page.texts("#legend p")
    webdriver.ActionChains(page.browser).move_to_element(page.one("#chart .event")).perform()
    assert "Live heap\n~220 MiB" in page.texts("#legend p")
    page.one("#chart-tabs button", "GPU 0").click()
    assert page.texts("#chart .alarm") == ["limit of 16.0 GiB"]


def test_flame_graph_zooms(page):
    page.open(server_night())
    assert page.share("load ·") == pytest.approx(0.25, abs=0.01)
    page.one(".frame", "load ·").click()
    assert page.share("load ·") == pytest.approx(1, abs=0.01)
    assert not any("score" in text for text in page.texts(".frame"))
    page.one("#reset-zoom").click()
    assert page.share("score ·") == pytest.approx(0.75, abs=0.01)


def test_search_counts_a_stack_once_and_finds_hidden_frames(page):
    page.open(server_night())
    search = page.one("#search")
    search.send_keys("LOAD")
    assert page.one("#matched").text == "100 MiB (25.0%) matches"
    assert page.one(".frame.match").text.startswith("load")
    assert len(page.all("#lines tbody tr")) == 1
    search.clear()
    search.send_keys("train.py")
    assert page.one("#matched").text == "400 MiB (100.0%) matches"
    search.clear()
    search.send_keys("alloc_cpu(")
    assert "hidden native frames" in page.one("#matched").text and not page.all(".frame.match")
    page.one("#hide-native").click()
    assert len(page.all(".frame.match")) == 2


def test_table_sorts_and_marks_estimates(page):
    page.open(server_night())
    assert page.texts("#lines td:nth-child(2)") == ["300 MiB", "100 MiB"]
    page.one("#lines th button", "Blocks").click()
    assert page.texts("#lines td:nth-child(2)") == ["100 MiB", "300 MiB"]
    page.one("#lines th button", "Blocks").click()
    assert page.texts("#lines td:nth-child(2)") == ["300 MiB", "100 MiB"]
    page.one("#layer-tabs button", "pages").click()
    assert page.texts("#lines td:nth-child(2)") == ["~300 MiB"]


def test_light_and_dark(page):
    page.open(server_night())
    light = page.one("body").value_of_css_property("background-color")
    page.one("#theme").click()
    assert page.one("body").value_of_css_property("background-color") != light


def test_hostile_names_stay_text(page):
    page.open(server_night(HOSTILE))
    for section in ("findings", "containers", "chart-tabs", "flame", "lines", "processes", "notes"):
        assert HOSTILE_SHOWN in page.one(f"#{section}").get_attribute("textContent")
    assert not page.all("img") and len(page.all("script")) == 2


def test_a_first_report_with_nothing_in_it(page):
    page.open([{**server_night()[0], "elapsed_s": 0, "still_watching": True, "account": None, "stacks": [],
                "totals": [{"layer": "heap", "bytes": 0, "count": 0}], "cgroups": [], "gpu_accounts": []}])
    assert "Still watching" in page.one(".finding").text
    assert page.one("#flame").text == "Nothing is held in this layer."
    assert "NaN" not in page.one("main").get_attribute("innerHTML")


def test_a_census_is_a_treemap_of_owners_whose_names_stay_text(page):
    reports = server_night()
    owners = [{"kind": "variable", "name": HOSTILE, "host_bytes": 600 << 20, "contents": "3 tensors"},
              {"kind": "allocator", "name": "free", "host_bytes": 200 << 20}]
    reports[-1]["census"] = [{"pid": 812, "host_bytes": 800 << 20, "owners": owners}]
    page.open(reports)
    large, _, small = (tile.size["width"] * tile.size["height"] for tile in page.all(".treemap > div"))
    assert large / small == pytest.approx(3, rel=0.02)
    assert HOSTILE_SHOWN in page.one("#owners table").text and "3 tensors" in page.one("#owners table").text


def test_a_process_that_has_ended_holds_nothing_now(page, tmp_path):
    reports = server_night()
    reports[-1]["processes"][0]["exited"] = True
    owners = [{"kind": "variable", "name": "__main__.scores", "host_bytes": 600 << 20}]
    reports[-1]["census"] = [{"pid": 812, "host_bytes": 800 << 20, "owners": owners, "is_large": True}]
    reports[-1]["findings"] = []
    page.open(reports)
    assert page.one("#owners-title").text == "Variables that kept it before the process ended"
    assert "exited) held 800 MiB" in exported(tmp_path, "text", reports, "--verbose").read_text()


def test_the_axis_has_clock_times_and_a_kill_its_time(page):
    page.open(server_night())
    assert re.fullmatch(r"\d\d:\d\d:\d0", page.texts("#chart .clock")[0])
    assert re.search(r"When\n2026-12-2\d \d\d:\d\d:42", page.texts(".finding")[2])


def test_one_moment_has_its_stacks_and_owners_and_two_what_grew(page):
    reports = server_night()
    for step, report in enumerate(reports, 1):
        owners = [{"kind": "variable", "name": "__main__.scores", "host_bytes": step * 15 * MIB}]
        report["census"] = [{"pid": 812, "elapsed_s": report["elapsed_s"], "host_bytes": 1 << 30,
                             "owners": owners}]
    page.open(reports)
    page.one("#chart").send_keys(Keys.HOME, Keys.RIGHT, Keys.ENTER)
    assert page.texts("#lines td:nth-child(2)") == ["100 MiB", "30.0 MiB"]
    assert "__main__.scores 30.0 MiB" in " ".join(page.one("#owners tbody").text.split())
    page.press(Keys.PAGE_DOWN, Keys.ENTER)
    assert page.one("#changes").text.count("+150 MiB 30.0 MiB 180 MiB") == 3
    assert "load" not in page.one("#changes").text
    page.press(Keys.ESCAPE)
    assert not page.one("#changes").is_displayed()
    page.one("#chart").click()
    assert page.one("#stacks-title").text.startswith("Lines that allocated it, at")


def test_a_change_of_tracking_mode_is_no_change_between_two_moments(page):
    page.open(night_that_gets_busy())
    page.one("#chart").send_keys(Keys.HOME, Keys.RIGHT, Keys.ENTER)
    page.press(Keys.PAGE_DOWN, Keys.ENTER)
    row, = page.texts("#changes tbody tr")
    assert "pages ~ +150 MiB" in " ".join(row.split())
    assert "tracking mode changed" in page.one("#changes").text


def test_a_diff_is_a_page_too(page, tmp_path):
    exported(tmp_path, "text", server_night())
    run_tool("diff", tmp_path / "saved.json", "--format", "html", "--output", tmp_path / "diff.html")
    page.browser.get((tmp_path / "diff.html").as_uri())
    assert "train.py:13 score" in page.all("main > section")[0].text
    assert "+285 MiB 15.0 MiB 300 MiB" in page.one("#changes").text


def test_the_flame_graph_is_one_tab_stop_and_keeps_its_zoom(page):
    page.open(server_night())
    page.one("#hide-native").send_keys(Keys.TAB, Keys.DOWN, Keys.RIGHT, Keys.DOWN, Keys.ENTER)
    assert page.share("load ·") == pytest.approx(1, abs=0.01)
    assert len(page.all(".frame:not([tabindex='-1'])")) == 1
    page.one("#hide-native").click()
    assert page.share("load ·") == page.share("alloc_cpu") == pytest.approx(1, abs=0.01)


def test_a_search_says_what_it_does_not_cover_and_noise_is_no_growth(page):
    report = server_night()[-1]
    report["stacks"] = [{"layer": "heap", "pid": 812, "bytes": MIB, "count": 1, "growth_bytes_per_s": 50,
                         "frames": [python_frame("each", line)]} for line in range(1, 2501)]
    report["totals"] = [{"layer": "heap", "bytes": 2500 * MIB, "count": 2500}]
    page.open([report])
    page.one("#search").send_keys("each")
    assert page.one("#matched").text.endswith("(80.0%) matches. Not searched: 500 smaller stacks, with 20.0%")
    assert set(page.texts("#lines td[data-title=Growth]")) == {"–"}


def test_at_a_past_moment_a_search_finds_each_caller_of_one_line(page):
    reports = server_night()
    for report in reports:
        report["stacks"] = [{"layer": "heap", "pid": 812, "bytes": size, "count": 1,
                             "frames": [python_frame("read", 7), python_frame(caller, 20)]}
                            for caller, size in (("train", 60 * MIB), ("evaluate", 50 * MIB))]
        report["totals"] = [{"layer": "heap", "bytes": 110 * MIB, "count": 2}]
    page.open(reports)
    page.one("#chart").send_keys(Keys.HOME, Keys.RIGHT, Keys.ENTER)
    page.one("#search").send_keys("evaluate")
    assert page.one("#matched").text == "50.0 MiB (45.5%) matches"


def gpu_leak_night():
    """Windows have seen 2 MiB of a leak of 84, and the census is 10 s old."""
    reports, where = (
        server_night(),
        {"layer": "tensor", "pid": 812, "device": 0, "frames": [python_frame("f", 9)]},
    )
    reports[-1].update(
        stacks=[*reports[-1]["stacks"], {**where, "bytes": 2 * MIB, "count": 2, "windowed": True}],
        totals=[*reports[-1]["totals"], {"layer": "tensor", "bytes": 2 * MIB, "count": 2}],
        findings=[
            {**where, "kind": "leak", "bytes": 84 * MIB, "message": "It grows.", "holder": "__main__.kept"}
        ],
        holders=[
            {
                "pid": 812,
                "name": "__main__.kept",
                "type": "list",
                "growth_items_per_s": 1,
                "retained_bytes": 0,
                "retained_device_bytes": 64 * MIB,
                "growth_bytes_per_s": 0,
                "device_growth_bytes_per_s": 2 * MIB,
            }
        ],
        census=[
            {
                "pid": 812,
                "elapsed_s": 90,
                "host_bytes": 800 * MIB,
                "device_bytes": 8 << 30,
                "owners": [
                    {"kind": "variable", "name": "__main__.table", "host_bytes": 700 * MIB},
                    {
                        "kind": "variable",
                        "name": "__main__.kept",
                        "device_bytes": 64 * MIB,
                        "device": 0,
                        "release": ["del kept"],
                    },
                ],
            }
        ],
    )
    return reports


def test_every_card_agrees_with_a_gpu_finding(page):
    page.open(gpu_leak_night())
    assert page.texts(".figure")[0] == "84.0 MiB"
    assert page.text("#owner-tabs [aria-pressed=true]") == "score (pid 812), GPU 0: 9.00 GiB"
    assert "5.00 GiB live tensors, 3.00 GiB cached" in page.text("#owner-view > p")
    assert page.texts("#owners td[data-title=Size]") == ["84.0 MiB"]
    assert page.text("#layer-tabs [aria-pressed=true]") == "tensor ~84.0 MiB"
    assert page.texts("#owners-title, #stacks-title") == ["Variables that keep it", "Lines that allocated it"]


def test_a_restarted_job_is_not_hidden_behind_the_one_that_was_killed(page):
    reports = server_night()
    for report in reports[8:]:
        report["findings"] = report["findings"][2:]
    page.open(reports)
    assert "the last report before the kill" in page.text("#picked")
    for report in reports[12:]:
        report["processes"][0].update(pid=901, comm="restarted")
    page.open(reports)
    assert "Pick a moment" in page.text("#picked") and "restarted (pid 901)" in page.text("#owner-tabs")
    page.browser.set_window_size(1280, 700)
    try:
        page.one("button", "Show what was held just before").click()
        assert page.browser.execute_script("return document.activeElement.dataset.key").startswith("before")
        assert page.browser.execute_script("return stacks.getBoundingClientRect().top < innerHeight / 2")
    finally:
        page.browser.set_window_size(1280, 2400)


def test_an_empty_cgroup_is_no_all_clear(page):
    page.open([{**server_night()[0], "processes": [], "stacks": [], "cgroups": [], "gpu_accounts": []}])
    assert "Nothing to watch" in page.one(".finding").text and not page.all(".finding.good")


def test_a_recording_that_was_cut_says_so_at_the_top(page, tmp_path):
    whole = (TESTS / "fixtures" / "format-2.rec").read_bytes()
    (tmp_path / "cut.rec").write_bytes(whole[:-20])
    run_tool("report", tmp_path / "cut.rec", "--format", "html", "--output", tmp_path / "cut.html")
    page.browser.get((tmp_path / "cut.html").as_uri())
    assert "the recording is cut short" in page.text("#warnings")


def test_a_report_without_segments_says_so(page):
    reports = server_night()
    reports[-1]["gpu_accounts"][0]["allocator"] = "pytorch"
    page.open(reports)
    assert "--record keeps only the last" in page.text("#no-segments")
    page.open([{**reports[-1], "is_census": True}])
    assert "A census does not list them" in page.text("#no-segments")


def test_drawing_again_keeps_the_focus_an_open_statement_and_a_tables_scroll(page):
    page.browser.set_window_size(780, 2400)
    try:
        page.open(gpu_leak_night())
        page.one("#owners summary").click()
        page.until(lambda: page.browser.execute_script("return Object.keys(kept.opened).length"))
        before, after = page.browser.execute_script(
            "const table = () => document.querySelector('[data-table=containers]'); table().scrollLeft = 40;"
            "const before = table().scrollLeft; showPage(); return [before, table().scrollLeft]")
        assert before == after > 0
        assert page.browser.switch_to.active_element.text == "to free it" and "del kept" in page.text(
            "#owners pre"
        )
    finally:
        page.browser.set_window_size(1280, 2400)


def test_no_tile_shows_a_part_of_a_number(page):
    reports = server_night()
    owners = [{"kind": "variable", "name": f"v{index}", "host_bytes": int(300 * MIB * 0.7 ** index)}
              for index in range(20)]
    reports[-1]["census"] = [{"pid": 812, "host_bytes": 1 << 30, "owners": owners}]
    page.open(reports)
    shown = page.browser.execute_script(
        "return [...document.querySelectorAll('.treemap p')]"
        ".filter((p) => getComputedStyle(p).visibility !== 'hidden')"
        ".map((p) => p.scrollWidth <= p.clientWidth && p.offsetHeight < 20)"
    )
    assert 5 < len(shown) < 20 and all(shown)


def test_on_a_phone_nothing_is_off_the_screen_and_a_tap_picks(page):
    page.browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride",
                                 {"width": 375, "height": 700, "deviceScaleFactor": 1, "mobile": True})
    try:
        page.open(server_night())
        assert page.browser.execute_script(
            "return Math.max(..."
            "[...document.querySelectorAll('td, .badge, .figure, #legend span, #chart text')]"
            ".map((node) => node.getBoundingClientRect().right))") <= 375
        x, y = page.browser.execute_script(
            "chart.scrollIntoView(); const box = chart.getBoundingClientRect();"
            "return [box.x + 150, box.y + 90]")
        for kind, points in ("touchStart", [{"x": x, "y": y}]), ("touchEnd", []):
            page.browser.execute_cdp_cmd("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
        page.shows("#picked", "Showing")
    finally:
        page.browser.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})
