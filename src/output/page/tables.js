
const ROWS_AT_FIRST = 10, ROWS_PER_CLICK = 100;
const MEMORY_KINDS = {
  heap: "heap", heap_freed: "freed but resident", python_arena: "Python arena", own_mapping: "direct mapping",
  thread_stack: "thread stack", copy_on_write: "copy-on-write", shared_memory: "shared memory", file: "file cache",
};

// A column sorts by `value` and shows `cell`. Unknown values sort last either way.
const textColumn = (title, value, cell = value, style = "text") => ({ title, value, cell, style, direction: 1 });
const numberColumn = (title, value, cell) => ({ title, value, cell, style: "number", direction: -1 });
const sizeColumn = (title, key) => numberColumn(title, (item) => item[key], (item) => formatSize(item[key]));
// A rate is noise unless, over the whole run, it comes to a page, a hundredth of the size, and twice the error.
const steadyGrowth = ({ growth, error = 0, bytes, usage }) => growth === undefined ? undefined
  : Math.abs(growth) * report.elapsed_s >= Math.max(4096, 2 * error, (bytes ?? usage ?? 0) / 100) ? growth : 0;
const growthColumn = () => numberColumn("Growth", steadyGrowth, (item) => formatRate(steadyGrowth(item)));

function compareValues(a, b, direction) {
  if (a === undefined || b === undefined) return (a === undefined) - (b === undefined);
  return direction * (typeof a === "string" ? a.localeCompare(b, "en", { numeric: true }) : a - b);
}

// Its order and its length are kept under `name`.
function sortableTable(name, allColumns, items) {
  const columns = allColumns.filter((column) => items.some((item) => column.value(item) !== undefined));
  const body = html("tbody", {}), order = (kept.tables[name] ??= { shown: ROWS_AT_FIRST });
  const more = html("button",
    { type: "button", "data-key": `${name} more`, onclick: () => draw((order.shown += ROWS_PER_CLICK)) });
  const sortBy = ({ title, direction }) =>
    draw(Object.assign(order, { title, direction: order.title === title ? -order.direction : direction }));
  const heads = columns.map((column) => html("th", { class: column.style, scope: "col" },
    html("button", { type: "button", "data-key": `${name} ${column.title}`, onclick: () => sortBy(column) }, column.title)));

  function draw() {
    const by = columns.find((column) => column.title === order.title), sorted = [...items];
    if (by) sorted.sort((a, b) => compareValues(by.value(a), by.value(b), order.direction));
    heads.forEach((head) => head.removeAttribute("aria-sort"));
    heads[columns.indexOf(by)]?.setAttribute("aria-sort", order.direction > 0 ? "ascending" : "descending");
    body.replaceChildren(...sorted.slice(0, order.shown).map((item) => html("tr", {}, columns.map((column) =>
      html("td", { class: column.style, "data-title": column.title }, column.cell(item) ?? "–")))));
    more.hidden = order.shown >= items.length;
    more.textContent = `Show more of ${formatCount(items.length)}`;
  }
  draw();
  return html("div", { class: "table", "data-table": name }, html("table", {}, html("thead", {}, html("tr", {}, heads)), body), more);
}

const lineName = (lead) => (lead ? `${placeOf(lead, baseName)} ${lead.name}` : "[no stack]");

function lineCell(row) {
  const lead = report.frames[row.lead];
  if (!lead) return lineName(lead);
  return stackDetails(row, [
    html("code", {}, lineName(lead)), row.stacks > 1 && html("span", { class: "where" }, ` · ${row.stacks} stacks`),
    lead.source && html("div", {}, html("code", { class: "where" }, lead.source)),
  ], "table");
}

const lineColumn = (title) => textColumn(title, (row) => lineName(report.frames[row.lead]), lineCell, "wide");
const heldColumn = () => numberColumn("Held", (row) => row.bytes,
  (row) => [sizeOf(row), row.error && html("span", { class: "where" }, ` ±${formatSize(row.error)}`)]);
const blocksColumn = () => numberColumn("Blocks", (row) => row.count || undefined,
  (row) => (row.estimated ? "~" : "") + formatCount(row.count));

function topRowsTable(name, rows) {
  return sortableTable(name, [lineColumn("Largest at that instant"), textColumn("Layer", (row) => row.layer),
    heldColumn(), blocksColumn()], rows);
}

function kindOf(row) {
  const parts = [row.device !== undefined && deviceName(row.device), MEMORY_KINDS[row.kind], row.windowed && "windowed"];
  return parts.filter(Boolean).join(", ") || undefined;
}

// Rows come largest first, so each line keeps its largest stack.
function mergeByLine(rows) {
  const lines = new Map();
  for (const row of rows) {
    const lead = report.frames[row.lead];
    const key = JSON.stringify([row.pid, kindOf(row), lead && describeFrame({ ...lead, inferred: false })]);
    const line = lines.get(key) ?? { ...row, bytes: 0, count: 0, growth: 0, error: 0, stacks: 0 };
    for (const field of ["bytes", "count", "growth"]) line[field] += row[field] ?? 0;
    line.error = Math.hypot(line.error, row.error ?? 0);
    line.estimated ||= row.estimated;
    line.stacks++;
    lines.set(key, line);
  }
  return [...lines.values()];
}

function linesTable(rows, layer) {
  kept.tables.lines ??= { title: "Held", direction: -1, shown: ROWS_AT_FIRST };
  const share = numberColumn("Share", (row) => row.bytes, (row) => formatShare(row.bytes, layer.bytes));
  const process = textColumn("Process", (row) => (report.processes.length > 1 && row.pid ? processName(row) : undefined));
  return sortableTable("lines", [lineColumn("Line"), process, textColumn("Kind", kindOf), heldColumn(), share, blocksColumn(),
    ...(layer.isPast ? [] : [growthColumn()])], mergeByLine(rows));
}

const gpuTotal = (account) => account.nvml ?? sum(GPU_PARTS, ([key]) => account[key]);

function showContainers() {
  const nameOf = (cgroup) => cgroup.name ?? cgroup.container?.slice(0, 12) ?? cgroup.path;
  const findingOf = (cgroup) => report.findings.find((finding) => finding.cgroup === cgroup.path);
  const verdict = (cgroup) => findingOf(cgroup)?.kind ?? (report.still_watching ? "still watching" : "no findings");
  const gpuColumn = (device) => {
    const value = (cgroup) => sum(report.gpu_accounts,
      (account) => (account.cgroup === cgroup.path && account.device === device ? gpuTotal(account) : 0)) || undefined;
    return numberColumn(deviceName(device), value, (cgroup) => formatSize(value(cgroup)));
  };
  const limitCell = ({ usage, limit }) => (limit === undefined ? "none"
    : [formatSize(limit), html("meter", { max: limit, value: usage, high: 0.85 * limit, optimum: 0 })]);

  byId("containers").hidden = !report.cgroups.length || !(report.by_container || report.cgroups.length > 1);
  replace(byId("container-view"), sortableTable("containers", [
    textColumn("Name", nameOf, (cgroup) => html("span", { title: cgroup.path }, nameOf(cgroup)), "name"),
    textColumn("Runtime", (cgroup) => cgroup.runtime),
    textColumn("User", (cgroup) => cgroup.user),
    sizeColumn("Host memory", "usage"),
    numberColumn("Limit", (cgroup) => cgroup.limit, limitCell),
    ...[...new Set(report.gpu_accounts.map((account) => account.device))].sort((a, b) => a - b).map(gpuColumn),
    growthColumn(),
    { ...numberColumn("Full in", (cgroup) => cgroup.seconds_to_limit, (cgroup) => formatDuration(cgroup.seconds_to_limit)),
      direction: 1 },
    textColumn("Verdict", verdict, (cgroup) => (findingOf(cgroup) ? badge(verdict(cgroup)) : verdict(cgroup))),
  ], report.cgroups));
}

function showGpuAccounts() {
  byId("gpus").hidden = !report.gpu_accounts.length;
  replace(byId("gpu-view"), sortableTable("gpus", [
    textColumn("Process", processName),
    textColumn("Device", (account) => deviceName(account.device)),
    sizeColumn("Total (NVML)", "nvml"),
    sizeColumn("Live tensors", "tensor"),
    sizeColumn("Cached", "cached"),
    sizeColumn("of it releasable", "releasable"),
    sizeColumn("Outside framework", "driver"),
    sizeColumn("Context, or before attach", "rest"),
  ], report.gpu_accounts), peakPictures(false), tenantTable(), segmentPictures(), missingSegments());
  byId("host-peaks").hidden = !report.peaks.some((peak) => peak.on_host);
  replace(byId("host-peak-view"), peakPictures(true));
}

function showProcesses() {
  replace(byId("process-view"), sortableTable("processes", [
    textColumn("Process", processName),
    textColumn("User", (process) => process.user),
    textColumn("Python", (process) => process.python),
    textColumn("Allocator", (process) => process.allocator),
    textColumn("Tracking", (process) => process.mode),
    numberColumn("Slowdown", (process) => process.overhead_pct, (process) => `~${process.overhead_pct?.toFixed(1)}%`),
    sizeColumn("RSS", "rss"),
  ], report.processes));
}
