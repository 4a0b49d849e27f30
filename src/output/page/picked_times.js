
// The reader may pick one point of the timeline, to see what was held then, or two, to see what changed.
// They are kept by their times, since a live page drops old points as it goes.

const nearestPoint = (t, points = report.timeline) =>
  points.reduce((best, point) => (Math.abs(point.t - t) < Math.abs(best.t - t) ? point : best));
const pointBefore = (t) => report.timeline.findLast((point) => point.t < t) ?? report.timeline[0];

// Until the reader chooses, a kill brings up the last report before it: the latest has only survivors.
// Once the job has been started again, the new one matters more.
function pickedPoints() {
  const [first] = report.findings;
  if (report.merged_count) return [];
  if (kept.picked) return kept.picked.map((t) => nearestPoint(t));
  return first?.kind === "oom_kill" && !first.restarted && report.timeline.length > 1 ? [pointBefore(first.t)] : [];
}

function setPicked(times) {
  kept.picked = times.sort((a, b) => a - b);
  showPage();
}

function showHeldBefore(t) {
  setPicked([pointBefore(t).t]);
  ["owners", "stacks"].map(byId).find((card) => !card.hidden)?.scrollIntoView();
}

function pick(t) {
  const [only, second] = kept.picked ?? [];
  setPicked(only === undefined || second !== undefined ? [t] : only === t ? [] : [only, t]);
}

const sizeAt = (line, point) => line.sizes[report.timeline.indexOf(point)];

// The layers as they were at a point.
function layersAt(point) {
  return report.layers.map((layer) => {
    const rows = report.past_stacks.filter((line) => line.layer === layer.name && sizeAt(line, point) > 0)
      .map((line) => ({ ...line, bytes: sizeAt(line, point) })).sort((a, b) => b.bytes - a.bytes);
    return { ...layer, rows, stacks: rows.length, bytes: point.layers[layer.name] ?? 0, isPast: true };
  });
}

// The latest census of each process by then.
function censusesAt(point) {
  const taken = report.past_censuses.filter((census) => census.t <= point.t);
  return [...new Map(taken.map((census) => [census.pid, census])).values()].sort((a, b) => b.host - a.host);
}

function changesBetween([from, to]) {
  const owners = new Map(), sides = { before: censusesAt(from), after: censusesAt(to) };
  const isInBoth = ({ pid }) => Object.values(sides).every((side) => side.some((census) => census.pid === pid));
  for (const [side, censuses] of Object.entries(sides))
    for (const { name, host, gpu } of censuses.filter(isInBoth).flatMap((census) => census.owners)) {
      if (!owners.has(name)) owners.set(name, { name, before: 0, after: 0 });
      owners.get(name)[side] += host + gpu;
    }
  // A past census lists only its largest owners, so a small one may just have been left out of a side.
  const unlisted = Math.max(0, ...Object.values(sides).flat().filter((census) => census.owners.length >= report.past_owners)
    .map((census) => census.owners.at(-1).host + census.owners.at(-1).gpu));
  const isSure = ({ before, after }) => (before && after) || before + after > 2 * unlisted;
  const [first, last] = [from, to].map((point) => report.timeline.indexOf(point));
  const lines = report.lines.filter((line) => !line.recounts.some((index) => index > first && index <= last))
    .map((line) => ({ ...line, before: sizeAt(line, from), after: sizeAt(line, to) }));
  const censusTimes = Object.values(sides).map((side) => side.find(isInBoth)?.t);
  return { lines, owners: [...owners.values()].filter(isSure), censusTimes, recounted: lines.length < report.lines.length };
}

function changeTable(name, first, items) {
  const change = (item) => item.after - item.before;
  const largest = Math.max(0, ...items.map((item) => Math.abs(change(item))));
  const changed = items.filter((item) => Math.abs(change(item)) > largest / (item.estimated ? 100 : 1000)).sort((a, b) => Math.abs(change(b)) - Math.abs(change(a)));
  const signed = (item) => (item.estimated ? "~ " : "") + (change(item) > 0 ? "+" : "") + formatSize(change(item));
  return changed.length && sortableTable(name, [first, textColumn("Layer", (item) => item.layer),
    numberColumn("Change", change, signed), sizeColumn("Before", "before"), sizeColumn("After", "after")], changed);
}

function showChanges() {
  const points = pickedPoints(), changes = report.comparison ?? (points.length === 2 && changesBetween(points));
  byId("changes").hidden = !changes;
  if (!changes) return;
  const [from, to] = changes.sides?.map((side) => `${side.path} at ${formatTime(side.time_ms)}`) ??
    points.map((point) => clockAt(point.t));
  // A census may be much older than the moment that has it.
  const ownerTitle = changes.owners.length && changes.censusTimes
    ? `Owner, by censuses at ${changes.censusTimes.map((t) => clockAt(t)).join(" and ")}` : "Owner";
  const tables = [
    changeTable("changed lines", lineColumn("Line"), changes.lines),
    changeTable("changed owners", textColumn(ownerTitle, (owner) => owner.name, undefined, "wide"), changes.owners),
  ].filter(Boolean);
  replace(byId("changes"), html("h2", {}, `What changed from ${from} to ${to}`),
    tables.length ? tables : html("p", { class: "quiet" }, "No listed line or owner changed."),
    changes.recounted ? html("p", { class: "quiet" }, "Lines whose tracking mode changed are left out, since their sizes cannot be compared.") : []);
}

function showPicked() {
  const points = pickedPoints();
  replace(byId("picked"), !points.length
    ? "Pick a moment to see what was held then, or two to see what grew: click, tap, or use the arrow keys and Enter."
    : [`Showing ${points.map((point) => clockAt(point.t)).join(" to ")}`,
      !kept.picked && ", the last report before the kill", ". ",
      html("button", { type: "button", id: "unpick", "data-key": "unpick", onclick: () => setPicked([]) }, "Back to the latest")]);
}
