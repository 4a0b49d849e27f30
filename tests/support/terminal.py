"""A shell in a tmux server of the test's own."""
import shlex
import subprocess
import time

from support.harness import PATIENCE_S, TOOL
from support.web import program


class Terminal:
    def __init__(self, folder):
        self.command = [program("tmux"), "-u", "-f", "/dev/null", "-S", folder / "tmux"]

    def __enter__(self):
        self.tmux("new-session", "-d", "-x", 80, "-y", 24, "env PS1='shell> ' sh -i")
        self.shows("shell>")
        return self

    def __exit__(self, *_):
        self.tmux("kill-server")

    def tmux(self, *arguments):
        return subprocess.check_output([*self.command, *map(str, arguments)], text=True)

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    def run_tool(self, *arguments):
        self.press("clear; " + shlex.join(map(str, [TOOL, *arguments])), "Enter")

    def screen(self):
        return self.tmux("capture-pane", "-p")

    def value(self, name):
        return self.tmux("display-message", "-p", f"#{{{name}}}").strip()

    def until(self, condition):
        deadline = time.monotonic() + PATIENCE_S
        while not condition(screen := self.screen()):
            assert time.monotonic() < deadline, screen
            time.sleep(0.1)
        return screen

    def shows(self, *texts):
        return self.until(lambda screen: all(text in screen for text in texts))
