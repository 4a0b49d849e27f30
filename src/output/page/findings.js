
const FINDING_KINDS = {
  leak: ["Leak", "bad"],
  fragmentation: ["Fragmentation", "warn"],
  copy_on_write: ["Copy-on-write", "warn"],
  growth: ["Growth", "warn"],
  plateau: ["Plateau", "info"],
  peak: ["Peak", "info"],
  gpu_cache: ["GPU cache", "warn"],
  near_limit: ["Near the limit", "warn"],
  imbalance: ["Imbalance", "warn"],
  stray_context: ["Stray context", "warn"],
  orphan: ["Orphan", "warn"],
  oom_forecast: ["Running out", "bad"],
  oom_kill: ["OOM kill", "bad"],
  gpu_oom: ["GPU OOM", "bad"],
};
const CAUSES = {
  container: "A Python variable keeps it.",
  view: "Small views keep much larger buffers alive.",
  autograd_graph: "A kept tensor keeps its whole autograd graph.",
  exception: "A kept exception keeps the frames that it passed through.",
  uncollected_cycles: "It is garbage in cycles, which wait for the collector.",
  unreferenced: "Nothing that the program can reach points to it.",
  native_owner: "A structure in native code keeps it.",
  compile_cache: "A compiler caches each program that it makes.",
  processes: "Child processes pile up.",
  threads: "Threads pile up.",
  tmpfs_files: "Files pile up in tmpfs, which is memory.",
  kernel: "The kernel holds it for this job.",
  allocator: "The allocator keeps memory that the program has freed.",
  start_up: "The job is still starting.",
  bounded: "A cache or buffer with a bound is still filling.",
  emptied_periodically: "The program has code that can empty it.",
  reclaimable: "It is a cache that the kernel can drop.",
  stream_caches: "Each of many CUDA streams has a cache of its own.",
  growing_sizes: "Requests keep getting larger, so older segments are too small.",
  split_segments: "Small live tensors pin large segments.",
  does_not_fit: "One step needs more than the GPU has.",
  other_processes: "Other processes hold the GPU's memory.",
};
const HOLDERS_SHOWN = 3;

function badge(kind) {
  const [title, tone] = FINDING_KINDS[kind];
  return html("span", { class: `badge ${tone}` }, title);
}

// Sets names, calls, environment variables and flags in advice as code.
const CODE = /(`[^`]+`|(?<!\S)(?:[\w.]+\(\w*\)|[A-Z_]{4,}=\S*\w|--[a-z-]+))/;
const prose = (text) => text.split(CODE).map((piece, index) => (index % 2 ? html("code", {}, piece.replaceAll("`", "")) : piece));

// A long path wraps on a phone, but not inside the line's number.
const placeAndFunction = (frame) => (placeOf(frame)
  ? [frame.file ?? frame.module, frame.file && frame.line && html("span", { class: "unbroken" }, `:${frame.line}`), ` in ${frame.name}`]
  : frame.name);

function sparkline(history) {
  const most = Math.max(...history), end = report.timeline.at(-1).t;
  if (history.length < 3 || most <= 0 || !(end > 0)) return null;
  const points = history.map((bytes, index) => [(100 * report.timeline[index].t) / end, 98 - (96 * bytes) / most]);
  return [
    svg("svg", { class: "spark", viewBox: "0 0 100 100", preserveAspectRatio: "none" },
      svg("polygon", { class: "area", points: [[points[0][0], 100], ...points, [100, 100]].join(" ") }),
      svg("polyline", { class: "line", points: points.join(" ") })),
    html("p", { class: "quiet" }, `held at this line, over ${formatDuration(end)}`),
  ];
}

function describeHolder(holder) {
  const type = holder.item_types ? `${holder.type} of ${holder.item_types}` : holder.type;
  if (holder.store)
    return html("p", {}, html("code", {}, holder.name),
      ` (${type}) keeps objects in ${holder.store}, and has ${counted(holder.items, "item")}.`);
  if (holder.retained !== undefined)
    return html("p", {}, html("code", {}, holder.name),
      ` (${type}) ${holder.growth > 0 ? `gains ${formatRate(holder.growth).replace("+", "")}` : "holds it"}`,
      holder.retained ? `. Emptying it would have freed ${formatSize(holder.retained)} at the last census.` : ".");
  return html("p", {}, html("code", {}, holder.name),
    ` (${type}) gained ${counted(holder.gained_items, "item")} while this grew ${formatSize(holder.gained_bytes)},` +
    ` and has ${formatCount(holder.items)}.`);
}

// Until a census has measured them, a process's holders stand beside its first finding about growth.
function suspectsOf(finding) {
  const grows = (other) => other.pid === finding.pid && other.node && !other.top_rows.length;
  if (finding.holder || report.findings.find(grows) !== finding) return [];
  return report.holders.filter((holder) => holder.pid === finding.pid && holder.retained === undefined)
    .slice(0, HOLDERS_SHOWN);
}

function findingFacts(finding) {
  const suspects = suspectsOf(finding), keptAt = finding.kept_at;
  const holder = report.holders.find((other) => other.pid === finding.pid && other.name === finding.holder);
  const isIncident = ["oom_kill", "gpu_oom"].includes(finding.kind);
  const facts = [
    ["When", isIncident && [`${formatTime(timeAt(finding.t))} `, report.timeline.length > 1 && !report.merged_count && html("button",
      { type: "button", "data-key": `before ${finding.pid} ${finding.t}`, onclick: () => showHeldBefore(finding.t) }, "Show what was held just before")]],
    ["Cause", finding.kind !== "oom_forecast" && CAUSES[finding.cause]],
    ["Holder", holder ? describeHolder(holder) : finding.holder && html("code", {}, finding.holder)],
    ["Kept at", keptAt && html("div", { class: "place" },
      html("code", { class: "where" }, placeAndFunction(keptAt)),
      keptAt.source && html("code", { class: "source" }, keptAt.source))],
    ["Evidence", finding.evidence && prose(finding.evidence)],
    ["Likely holder", suspects.length &&
      [suspects.map(describeHolder), html("p", { class: "quiet" }, "They grew together: a correlation, not a proof.")]],
    ["Next step", finding.advice && prose(finding.advice)],
  ];
  return html("dl", {}, facts.map(([name, value]) => value && [html("dt", {}, name), html("dd", {}, value)]));
}

function findingFigures(finding, repeatsLine) {
  const cgroup = report.by_container && report.cgroups.find((other) => other.path === finding.cgroup);
  const forecast = finding.seconds_to_limit !== undefined;
  const lines = [
    [finding.growth && formatRate(finding.growth), finding.node && !forecast && `${finding.layer} layer`,
      finding.device !== undefined && deviceName(finding.device)],
    [finding.pid && processName(finding), finding.ending],
    [finding.to_s !== undefined && `earlier, from ${clockAt(finding.from_s)} to ${clockAt(finding.to_s)}`],
    [report.by_container && (cgroup?.name ?? finding.cgroup)],
  ];
  return html("aside", {},
    html("p", { class: "figure" }, forecast ? `in ~${formatDuration(finding.seconds_to_limit)}` : sizeOf(finding)),
    lines.map((parts) => html("p", { class: "quiet" }, parts.filter(Boolean).join(" · "))),
    !repeatsLine && finding.history && sparkline(finding.history));
}

function findingCard(finding, index, findings) {
  // A forecast names the line of the leak behind it, which is often the card above.
  const above = findings[index - 1];
  const repeatsLine = finding.kind === "oom_forecast" && above?.pid === finding.pid && above.lead === finding.lead;
  const lead = !repeatsLine && report.frames[finding.lead];
  return html("article", { class: `card finding ${FINDING_KINDS[finding.kind][1]}` },
    html("div", { class: "story" },
      html("h3", {}, badge(finding.kind), html("span", {}, prose(finding.message))),
      finding.rank_summary && html("p", {}, finding.rank_summary),
      lead && html("div", { class: "place" },
        html("code", { class: "where" }, placeAndFunction(lead),
          lead.inferred && " (inferred from another thread)"),
        lead.source && html("code", { class: "source" }, lead.source)),
      findingFacts(finding),
      finding.top_rows.length && topRowsTable(`held ${finding.pid}`, finding.top_rows),
      finding.owners.length && ownerTable(`owners ${finding.pid}`, finding.owners),
      lead && stackDetails(finding, `Whole stack, ${counted(framesOf(finding).length, "frame")}`, "finding")),
    findingFigures(finding, repeatsLine));
}

function showFindings() {
  const [tone, title, text] = !report.processes.length
    ? ["warn", "Nothing to watch", "The target has no process now. Any that starts in it will be watched."]
    : report.still_watching ? ["info", "Still watching", "There is too little history for a verdict. Watch for longer."]
    : ["good", "No leak found", `Nothing kept growing in the ${formatDuration(report.elapsed_s)} that were watched.`];
  const cards = [...report.findings, ...report.past_findings].map(findingCard);
  // A plateau or a peak only describes a healthy job, so the verdict still leads.
  if ([...report.findings, ...report.past_findings].every((finding) => FINDING_KINDS[finding.kind][1] === "info"))
    cards.unshift(html("article", { class: `card finding ${tone}` },
      html("h3", {}, html("span", { class: "badge" }, title), text)));
  byId("findings").replaceChildren(...cards);
}
