"""A real Chromium, and the report page in it."""
import os
import time

import pytest

from support.harness import PATIENCE_S
from support.web import exported, program

webdriver = pytest.importorskip("selenium.webdriver", reason="needs python3-selenium")


@pytest.fixture(name="browser", scope="module")
def chromium(tmp_path_factory):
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

    # A live page replaces its elements at any time, so these two work in one step.

    def text(self, selector):
        return self.browser.execute_script(
            "return [...document.querySelectorAll(arguments[0])].map((node) => node.innerText).join('\\n')",
            selector)

    def click(self, selector, text=""):
        self.until(lambda: self.browser.execute_script(
            "const node = [...document.querySelectorAll(arguments[0])]"
            ".find((node) => node.textContent.includes(arguments[1])); node?.click(); return !!node",
            selector, text))

    def until(self, condition):
        deadline = time.monotonic() + PATIENCE_S
        while not condition():
            assert time.monotonic() < deadline, self.text("body")[:3000]
            time.sleep(0.2)

    def shows(self, selector, text):
        self.until(lambda: text in self.text(selector))

    def press(self, *keys):
        webdriver.ActionChains(self.browser).send_keys(*keys).perform()
