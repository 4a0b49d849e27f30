"""The HTML report, in a real Chromium."""
import os

import pytest

from support.web import HOSTILE, HOSTILE_SHOWN, exported, program, server_night

webdriver = pytest.importorskip("selenium.webdriver", reason="needs python3-selenium")


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    options = webdriver.ChromeOptions()
    options.binary_location = program("chromium")
    for flag in ("headless", "disable-gpu", "disable-quic", "no-first-run", "disable-background-networking",
                 "disable-component-update", "disable-sync", "window-size=1280,2400",
                 f"user-data-dir={tmp_path_factory.mktemp('profile')}"):
        options.add_argument(f"--{flag}")
    if os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    service = webdriver.chrome.service.Service(program("chromedriver"))
    with webdriver.Chrome(service=service, options=options) as driver:
        yield driver


class Page:
    def __init__(self, browser, folder):
        self.browser, self.folder = browser, folder

    def open(self, reports):
        self.browser.get(exported(self.folder, "html", reports).as_uri())

    def all(self, selector):
        return self.browser.find_elements("css selector", selector)

    def one(self, selector, text=""):
        found, = [element for element in self.all(selector) if text in element.text]
        return found

    def texts(self, selector):
        return [element.text for element in self.all(selector)]

    def share(self, frame):
        return self.one(".frame", frame).size["width"] / self.one("#flame").size["width"]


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
    webdriver.ActionChains(page.browser).move_to_element(page.one("#chart text", "60 s")).perform()
    assert "Live heap\n~280 MiB" in page.texts("#legend p")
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
    large, small = (tile.size["width"] * tile.size["height"] for tile in page.all(".treemap > div"))
    assert large / small == pytest.approx(3, rel=0.02)
    assert HOSTILE_SHOWN in page.one("#owners table").text and "3 tensors" in page.one("#owners table").text
