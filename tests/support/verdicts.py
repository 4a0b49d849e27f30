"""Waiting for findings."""
import json
import signal

from support.harness import passes_through, run_tool

# Twice the time that a verdict takes: long enough for a false one to have shown.
SETTLED_S = 22


def kinds(report):
    return [finding["kind"] for finding in report["findings"]]


def first_finding(watcher, wanted_kinds, source, *markers):
    """The first report that leads with one of these kinds at a marked line, and that finding.

    Nothing wrong may be said on the way there: no other kind or line may lead, there is no leak unless
    one is wanted, and no all-clear if one is. A finding may come before its line.
    """
    def leads(report):
        if "leak" in wanted_kinds:
            assert report["findings"] or report["still_watching"], f"an all-clear at {report['elapsed_s']} s"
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
    """Watches until a verdict is overdue, and returns the last report."""
    def overdue(report):
        assert "leak" not in kinds(report), report["findings"]
        return report["elapsed_s"] >= SETTLED_S

    return watcher.until(overdue)


def check_rejudged(watcher, recording):
    """Ends the watch. Judging its recording again must give the verdict of every live report."""
    def verdicts(lines):
        reports = [json.loads(line) for line in lines if line.startswith("{")]
        return [(report["elapsed_s"], report["still_watching"], report["findings"]) for report in reports]

    watcher.process.send_signal(signal.SIGINT)
    assert watcher.wait() in (0, 3), watcher.stderr
    watcher.reader.join()
    result = run_tool("report", recording, "--json", "--rejudge")
    assert (result.returncode, result.stderr) == (0, "") and "missing from the recording" not in result.stdout
    live, again = verdicts(watcher.output), verdicts(result.stdout.splitlines())
    assert len(again) == len(live) > 0
    for live_verdict, verdict in zip(live, again):
        assert verdict == live_verdict
