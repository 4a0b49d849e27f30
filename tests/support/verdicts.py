"""Waiting for findings."""
from support.harness import passes_through

# Twice the time that a verdict takes: long enough for a false one to have shown.
SETTLED_S = 22


def kinds(report):
    return [finding["kind"] for finding in report["findings"]]


def first_finding(watcher, wanted_kinds, source, *markers):
    """The first report that leads with one of these kinds at a marked line, and that finding.

    Unless a leak is wanted, none may be reported on the way there.
    """
    def leads(report):
        assert "leak" in wanted_kinds or "leak" not in kinds(report), report["findings"]
        return any(finding["kind"] in wanted_kinds and passes_through(finding, source, *markers)
                   for finding in report["findings"][:1])

    report = watcher.until(leads)
    return report, report["findings"][0]


def never_leaks(watcher):
    """Watches until a verdict is overdue, and returns the last report."""
    def overdue(report):
        assert "leak" not in kinds(report), report["findings"]
        return report["elapsed_s"] >= SETTLED_S

    return watcher.until(overdue)
