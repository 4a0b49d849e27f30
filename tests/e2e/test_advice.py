"""The advice on each holder, and that following it ends the growth."""
import pytest

from support import harness
from support.environments import env_python
from support.harness import SYSTEM_PYTHON, WORKLOADS, extended

pytestmark = harness.needs_root


@pytest.mark.parametrize("name, holder, kept_at, advice", [
    extended("list", "results", "results.append", "deque(maxlen=N)"),
    extended("dict", "sessions", "sessions[", "Delete each entry"),
    extended("set", "seen", "seen.add", "Discard each item"),
    extended("cache", "render", "render(", "a maxsize"),
    ("method_cache", "Reader.size", "Reader().size()", "does not take self"),
    extended("finalizer", "_registry", "weakref.finalize(", "a plain function"),
    extended("loggers", "loggerDict", "logging.getLogger(", "LoggerAdapter"),
    extended("executor", "_work_queue", "executor.submit(", "Wait for earlier futures"),
    extended("timers", "_scheduled", "loop.call_later(", "Cancel each one"),
    extended("mock", "", None, "reset_mock()"),
    extended("stream", "stream", "stream.write", "truncate()"),
    ("shelf", "shelf.cache", None, "It is a part of your `shelf`: reset or close"),
    extended("exceptions", "failures", "failures.append", "traceback.format_exc()"),
    extended("cycles", None, None, "with a weakref"),
    extended("some_requests", "requests", "requests[number] =", "Delete each entry"),
    extended("items", "recordings", None, "items in it get larger"),
    extended("state", "walker.state", "walker.state +=", "torch.no_grad()"),
    extended("views", "heads", "heads.append", ".copy()"),
    extended("frame", "frame", "frame = pandas.concat", "only the latest rows"),
    extended("hooks", "_forward_hooks", "layer.register_forward_hook(", "handle.remove()"),
    extended("graphs", "losses", "losses.append", ".item()"),
])
def test_the_advice_ends_the_growth(lab, name, holder, kept_at, advice):
    python = env_python("ml") if name == "frame" else SYSTEM_PYTHON
    target = lab.start(python, WORKLOADS / "advised.py", name)
    watcher = lab.watch(target)
    finding = watcher.until(lambda later: later["findings"] and later["findings"][0]["cause"]
                            and (later["findings"][0]["kept_at"] or not kept_at))["findings"][0]
    assert finding["kind"] == ("growth" if name == "method_cache" else "leak")
    assert advice in finding["advice"] and ("deque" in finding["advice"]) == (name == "list"), finding
    assert finding["holder"] is None if holder is None else finding["holder"].endswith(holder)
    if kept_at:
        assert finding["kept_at"]["source"].startswith(kept_at), finding["kept_at"]
    assert float(target.step().split()[1]) < 0.1


def test_pages_that_sqlite_holds_by_pointers_into_their_middle_are_not_called_lost(lab):
    watcher = lab.watch(lab.start(SYSTEM_PYTHON, WORKLOADS / "advised.py", "database"))
    report = watcher.until(lambda later: later["findings"] and later["findings"][0]["cause"])
    assert report["findings"][0]["kind"] == "leak" and report["findings"][0]["cause"] != "unreferenced"
