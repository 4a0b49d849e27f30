
// A page that is served asks for each new report, and says so when they stop coming.

const STALE_REPORTS = 3, LEAST_STALE_MS = 5000, TIMEOUT_MS = 20000;
// The server waits for a page to fetch its last report, and counts on this.
const LONGEST_PERIOD_S = 2;
// Two reports of one watch agree on when it began to within this.
const SAME_START_MS = 1500;
const live = { newsAt: Date.now(), isPressed: false };

function showBanner(text) {
  document.body.classList.toggle("stale", !!text);
  byId("stale").hidden = !text;
  if (text && byId("stale").textContent !== text) byId("stale").textContent = text;
}

const outOfDate = (why) =>
  `Out of date: this is the report of ${clockAt(report.elapsed_s)}, and ${why}. Its forecasts may no longer hold.`;
const endedText = () => `The watch ended at ${clockAt(report.elapsed_s)}. This is its last report.`;

// Drawing afresh would swallow a click that is under way, or drop a selection of text.
const hasSelection = () => getSelection().type === "Range" && document.activeElement !== byId("search");

// A moment that was picked in an earlier watch is not in this one.
function noteRestart() {
  const startMs = timeAt(0);
  if (Math.abs(startMs - (kept.startMs ?? startMs)) > SAME_START_MS && startMs > kept.reportMs - SAME_START_MS)
    Object.assign(kept, { restartedMs: startMs, picked: undefined, cursor: undefined });
  Object.assign(kept, { startMs, reportMs: report.time_ms });
}

// The last report is shown whatever the reader is doing, since it cannot be fetched again.
function take(next) {
  const isNew = next.time_ms !== report.time_ms;
  if (isNew) live.newsAt = Date.now();
  if (isNew && hasSelection() && !next.has_ended) return "Updates are paused while text is selected.";
  if (isNew && (!live.isPressed || next.has_ended)) {
    report = next;
    noteRestart();
    showPage();
  }
  if (report.has_ended) return endedText();
  return Date.now() - live.newsAt > Math.max(LEAST_STALE_MS, STALE_REPORTS * 1000 * report.refresh_s) &&
    outOfDate("no newer one has come");
}

// The link's query may hold the token. An ended page goes on asking, since the tool may be started again.
async function update() {
  const response = await fetch(new URL("page.json" + location.search, location.origin + location.pathname),
    { signal: AbortSignal.timeout(TIMEOUT_MS) }).catch(() => undefined);
  const next = response?.ok && await response.json().catch(() => undefined);
  setTimeout(update, 1000 * Math.min(LONGEST_PERIOD_S, Math.max(1, report.refresh_s / 2)));
  if (next) showBanner(take(next));
  else if ([401, 403].includes(response?.status))
    showBanner(outOfDate("memleak-gpu now refuses this page. Open the link that it printed, which has the current token"));
  else showBanner(report.has_ended ? endedText() : outOfDate("memleak-gpu does not answer"));
}

function keepUpToDate() {
  Object.assign(kept, JSON.parse(sessionStorage.getItem("kept")));
  noteRestart();
  addEventListener("pagehide", () => sessionStorage.setItem("kept", JSON.stringify(kept)));
  addEventListener("pointerdown", () => (live.isPressed = true));
  for (const type of ["pointerup", "pointercancel", "blur"]) addEventListener(type, () => (live.isPressed = false));
  setTimeout(update, 1000);
}
