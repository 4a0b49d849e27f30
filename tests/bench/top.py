"""What `top` costs beyond the watch that it shows."""
import contextlib
import os
import pty
import subprocess
import termios
import threading
import time
from pathlib import Path

from fleet import OTHERS, PYTHONS, crowd, own_cgroup
from rig import TOOL, spread, table

SETTLE_S, SPELL_S, INTERVAL_S = 25, 20, 1


def drain(terminal: int) -> None:
    with contextlib.suppress(OSError):
        while os.read(terminal, 1 << 16):
            pass
    os.close(terminal)


def cpu_s(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def cpu_pct(command: str, cgroup: Path) -> float:
    """On standby, since the probes' own work varies by more than a view costs."""
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(ours, (50, 160))
    threading.Thread(target=drain, args=[ours], daemon=True).start()
    words = [str(word) for word in (TOOL, command, "--standby", "--cgroup", cgroup, INTERVAL_S)]
    with subprocess.Popen(words, stdin=theirs, stdout=theirs, stderr=theirs,
                          env={**os.environ, "TERM": "xterm"}) as tool:
        os.close(theirs)
        time.sleep(SETTLE_S)
        before = cpu_s(tool.pid)
        time.sleep(SPELL_S)
        spent = cpu_s(tool.pid) - before
        if tool.poll() is not None:
            raise RuntimeError(f"{words} ended early")
        tool.terminate()
    return 100 * spent / SPELL_S


def measure(rounds: int) -> None:
    with own_cgroup() as cgroup, contextlib.ExitStack() as running:
        crowd(cgroup, running)
        pairs = [(cpu_pct("--brief", cgroup), cpu_pct("top", cgroup)) for _ in range(rounds)]
    table(f"top on {PYTHONS + OTHERS} processes", ["figure", "% of a core"], [
        ["the watch, with --brief", spread([watch for watch, _ in pairs], ".2f")],
        ["top", spread([top for _, top in pairs], ".2f")],
        ["the difference", spread([top - watch for watch, top in pairs], ".2f")]])
