"""Waiting for findings."""
import json
import re
import signal

from support.harness import passes_through, run_tool

# A verdict takes 12 s, and may be held back for 30 s more. By now a false one has shown.
SETTLED_S = 45


def kinds(report):
    return [finding["kind"] for finding in report["findings"]]


def first_finding(watcher, wanted_kinds, source, *markers):
    """The first report that leads with one of these kinds at a marked line, and that finding.

    Nothing wrong may be said on the way there: no other kind or line may lead, there is no leak unless
    one is wanted, and no all-clear if one is. A finding may come before its line, and a small
    one is `growth` until it has its cause.
    """
    def leads(report):
        if "leak" in wanted_kinds and all((finding["kind"], finding["cause"]) == ("growth", None)
                                          for finding in report["findings"]) and report["findings"]:
            return False
        if "leak" in wanted_kinds:
            assert "leak" in kinds(report) or report["still_watching"], \
                f"an all-clear at {report['elapsed_s']} s: {report['findings']}"
        else:
            assert "leak" not in kinds(report), report["findings"]
        for finding in report["findings"][:1]:
            assert finding["kind"] in wanted_kinds, (report["elapsed_s"], finding["message"])
            assert not finding["frames"] or passes_through(finding, source, *markers), finding["message"]
            return bool(finding["frames"])
        return False

    report = watcher.until(leads)
    return report, report["findings"][0]


def never_leaks(watcher):
    """Watches until a verdict is overdue and none is awaited, and returns that report."""
    def overdue(report):
        assert "leak" not in kinds(report), report["findings"]
        return report["elapsed_s"] >= SETTLED_S and not report["still_watching"]

    return watcher.until(overdue)


def check_rejudged(watcher, recording):
    """Ends the watch. Judging its recording again must give the verdict of every live report."""
    def verdicts(lines):
        reports = [json.loads(line) for line in lines if line.startswith("{")]
        return [(report["elapsed_s"], report["still_watching"], report["findings"]) for report in reports]

    watcher.process.send_signal(signal.SIGINT)
    watcher.check_status()
    result = run_tool("report", recording, "--json", "--rejudge")
    assert (result.returncode, result.stderr) == (0, "") and "missing from the recording" not in result.stdout
    live, again = verdicts(watcher.output), verdicts(result.stdout.splitlines())
    # If the test reads too slowly, the tool leaves reports out of its output, and says how many.
    skipped = re.findall(r"(\d+) reports were left out of the output", "".join(watcher.output))
    assert live and len(again) == len(live) + max(map(int, skipped), default=0)
    shown = {elapsed_s for elapsed_s, _, _ in live}
    assert [verdict for verdict in again if verdict[0] in shown] == live
