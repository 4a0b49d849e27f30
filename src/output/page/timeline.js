
// A chart has `points` ({t, values, total, ceiling, limit}) and `parts` ([key, title, colour]).
// `ceiling` is where on the chart's own scale the limit lies.

const HOST_PARTS = [
  ["live_heap", "Live heap", "blue"],
  ["freed_resident", "Freed but resident", "amber"],
  ["python_arena", "Python arenas", "green"],
  ["own_mapping", "Direct mappings", "violet"],
  ["copy_on_write", "Copy-on-write", "rose"],
  ["shared", "Shared memory", "teal"],
  ["unexplained", "Unexplained", "grey"],
];
const GPU_PARTS = [
  ["rest", "Context, or before attach", "grey"],
  ["driver", "Driver, outside framework", "violet"],
  ["tensor", "Live tensors", "blue"],
  ["cached", "Cached by framework", "amber"],
];
const CGROUP_PARTS = [["unreclaimable", "In use", "blue"], ["cache", "Reclaimable cache", "grey"]];
const LAYER_COLOURS = { heap: "blue", mmap: "grey", pages: "green", gpu: "violet", pinned: "teal", tensor: "amber", kernel: "rose" };
const CHART = { height: 210, left: 66, right: 26, top: 16, bottom: 22 };
// A limit further above the data than this would flatten it, and is only named in the caption.
const LIMIT_REACH = 5;

function pointsOf(read) {
  return report.timeline.flatMap((point) => {
    const found = read(point);
    return found ? [{ t: point.t ?? 0, ...found }] : [];
  });
}

// What is counted since attach was zero then.
const fromAttach = (points) => (points[0]?.t > 0 ? [{ t: 0, values: {}, total: 0 }, ...points] : points);

function hostChart() {
  const last = report.timeline.at(-1).host;
  return {
    title: "Host memory", totalTitle: "Growth", parts: HOST_PARTS, stacked: true, estimated: true,
    points: fromAttach(pointsOf(({ host }) =>
      host && { values: host, total: host.growth, ceiling: host.growth + host.room, limit: host.limit })),
    hasEvent: (event) => event.kind === "oom_kill",
    caption: [
      "Resident memory gained since attach; its split is estimated from sampled pages.",
      report.before_attach !== undefined && `${formatSize(report.before_attach)} was there before.`,
      report.file_cache >= 1 << 20 && `${formatSize(report.file_cache)} of reclaimable file cache is left out.`,
      last?.room !== undefined &&
        `${formatSize(last.room)} is free of the ${last.cgroup ? "cgroup" : "machine"}'s ${formatSize(last.limit)}.`,
    ].filter(Boolean).join(" "),
  };
}

function gpuChart(device) {
  return {
    title: deviceName(device), totalTitle: "Watched", parts: GPU_PARTS, stacked: true,
    points: pointsOf(({ gpus: { [device]: gpu } }) => {
      const total = gpu && sum(GPU_PARTS, ([key]) => gpu[key]);
      return gpu && { values: gpu, total, ceiling: gpu.limit - Math.max(0, (gpu.used ?? 0) - total), limit: gpu.limit };
    }),
    hasEvent: (event) => event.kind === "gpu_oom" && (event.device ?? -1) === device,
    caption: "What the watched processes have on this GPU. The limit line allows for what others use.",
  };
}

function cgroupChart({ path, name }) {
  return {
    title: name ?? path, totalTitle: "Usage", parts: CGROUP_PARTS, stacked: true,
    points: pointsOf((point) => {
      const { usage, unreclaimable = usage, limit } = point.cgroups.find((cgroup) => cgroup.path === path) ?? {};
      return usage !== undefined &&
        { values: { unreclaimable, cache: usage - unreclaimable }, total: usage, ceiling: limit, limit };
    }),
    hasEvent: (event) => event.kind === "oom_kill" && event.cgroup === path,
    caption: `All that the kernel charges to the cgroup ${path}.`,
  };
}

function layersChart() {
  return {
    title: "By layer", parts: report.layers.map(({ name }) => [name, name, LAYER_COLOURS[name]]),
    points: fromAttach(pointsOf((point) => ({ values: point.layers }))),
    hasEvent: () => true,
    caption: "Allocated since attach and still held. Layers overlap, so they are not stacked.",
  };
}

function ticks(low, high, step) {
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, index) => (first + index) * step);
}

// Parts above zero pile upward from it and parts below it downward, so each has two bands.
function bandsOf(chart) {
  return [Math.max, Math.min].flatMap((side) => {
    let base = chart.points.map(() => 0);
    return chart.parts.map(([key, , colour]) => {
      const from = base;
      base = chart.points.map((point, index) => from[index] + side(0, point.values[key] ?? 0));
      return { colour, from, to: base };
    });
  });
}

function scalesOf(chart, shapes, events, width) {
  const values = shapes.flatMap((shape) => shape.to);
  const ceilings = chart.points.map((point) => point.ceiling).filter(Number.isFinite);
  const most = Math.max(1024, ...values);
  const showLimit = ceilings.length > 0 && Math.max(...ceilings) <= LIMIT_REACH * most;
  const high = 1.04 * Math.max(most, ...(showLimit ? ceilings : [])), low = Math.min(0, ...values);
  const end = Math.max(0.001, report.elapsed_s ?? 0, ...[...chart.points, ...events].map(({ t }) => t ?? 0));
  const x = (t) => CHART.left + (t / end) * (width - CHART.left - CHART.right);
  const y = (bytes) => CHART.top + ((high - bytes) / (high - low)) * (CHART.height - CHART.top - CHART.bottom);
  return { x, y, low, high, end, width, showLimit };
}

function axes({ x, y, low, high, end, width }) {
  const steps = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21600, 43200];
  const least = end / Math.max(2, width / 110);
  const timeStep = steps.find((step) => step >= least) ?? 86400 * Math.ceil(least / 86400);
  // Ticks fall on round times of the reader's clock.
  const start = timeAt(0) / 1000 - 60 * new Date(timeAt(0)).getTimezoneOffset();
  const label = (t) => formatTime(timeAt(t) + 500).slice(timeStep >= 21600 ? 5 : 11, timeStep >= 60 ? 16 : 19);
  return [
    ticks(low, high, 2 ** Math.ceil(Math.log2((high - low) / 6))).map((bytes) => svg("g", {},
      svg("line", { class: "grid", x1: x(0), x2: x(end), y1: y(bytes), y2: y(bytes) }),
      svg("text", { x: x(0) - 8, y: y(bytes) + 4, "text-anchor": "end" }, formatSize(bytes).replace(/\.0+ /, " ")))),
    ticks(start, start + end, timeStep).map((clock) => clock - start).map((t) =>
      svg("text", { class: "clock", x: x(t), y: CHART.height - 4, "text-anchor": "middle" }, label(t))),
  ];
}

function shapeElement(chart, { colour, from, to }, { x, y }) {
  // A lone report is drawn as a narrow bar.
  const spread = chart.points.length === 1 ? [-8, 0] : [0];
  const trace = (values) =>
    values.flatMap((bytes, index) => spread.map((shift) => [x(chart.points[index].t) + shift, y(bytes)]));
  const paint = `var(--${colour})`;
  return from
    ? svg("polygon", { class: "band", points: [...trace(to), ...trace(from).reverse()].join(" "), style: { fill: paint } })
    : svg("polyline", { class: "trace", points: trace(to).join(" "), style: { stroke: paint } });
}

function limitLine(chart, { x, y, end }) {
  const points = chart.points.filter((point) => Number.isFinite(point.ceiling));
  const path = [{ ...points[0], t: 0 }, ...points, { ...points.at(-1), t: end }];
  return [
    svg("polyline", { class: "limit", points: path.map((point) => [x(point.t), y(point.ceiling)]).join(" ") }),
    svg("text", { class: "alarm", x: x(0) + 6, y: y(points[0].ceiling) - 6 },
      `limit of ${formatSize(points.at(-1).limit)}`),
  ];
}

function eventMarks(events, { x, end }) {
  let labelledAt = -Infinity;
  return [...events].sort((a, b) => a.t - b.t).map(({ t = 0, kind, message }) => {
    const roomForLabel = x(t) - labelledAt > 70, left = t > end / 2;
    if (roomForLabel) labelledAt = x(t);
    return svg("g", {}, svg("title", {}, message),
      svg("line", { class: "event", x1: x(t), x2: x(t), y1: 0, y2: CHART.height - CHART.bottom }),
      roomForLabel && svg("text", { class: "alarm", x: x(t) + (left ? -5 : 5), y: 10, "text-anchor": left ? "end" : "start" },
        FINDING_KINDS[kind][0]));
  });
}

function showLegend(chart, point) {
  const isEstimate = (key) => chart.estimated || report.layers.some((layer) => layer.name === key && layer.estimated);
  byId("legend").replaceChildren(
    html("p", { class: "total" }, html("span", {}, `${chart.totalTitle ?? "Held"} at ${clockAt(point.t)}`),
      html("span", {}, chart.stacked && formatSize(point.total))),
    ...chart.parts.map(([key, title, colour]) => html("p", { class: point.values[key] ? undefined : "nothing" },
      html("span", { class: "swatch", style: { background: `var(--${colour})` } }), title,
      html("span", {}, sizeOf({ bytes: point.values[key], estimated: point.values[key] && isEstimate(key) })))));
}

// Memory stays as it was last seen until a kill, and does not slope down to the next report.
function holdUntil(events, points) {
  const held = events.flatMap(({ t, kind }) => {
    const before = kind === "oom_kill" && points.findLast((point) => point.t < t);
    return before ? [{ ...before, t }] : [];
  });
  return [...points, ...held].sort((a, b) => a.t - b.t);
}

function answerChartKey(event, index, pointAt) {
  const last = report.timeline.length - 1;
  const wanted = { ArrowLeft: index - 1, ArrowRight: index + 1, PageUp: index - 10, PageDown: index + 10, Home: 0, End: last };
  if (event.key in wanted) pointAt(report.timeline[Math.min(last, Math.max(0, wanted[event.key]))].t);
  else if (event.key === "Enter" || event.key === " ") pick(report.timeline[index].t);
  else if (event.key === "Escape") setPicked([]);
  else return;
  event.preventDefault();
}

function drawChart(plain) {
  const width = Math.max(240, byId("chart").clientWidth), events = report.events.filter(plain.hasEvent);
  const chart = { ...plain, points: holdUntil(events, plain.points) };
  const shapes = chart.stacked ? bandsOf(chart)
    : chart.parts.map(([key, , colour]) => ({ colour, to: chart.points.map((point) => point.values[key] ?? 0) }));
  const scales = scalesOf(chart, shapes, events, width);
  const upright = (kind, t) =>
    svg("line", { class: kind, x1: scales.x(t), x2: scales.x(t), y1: CHART.top, y2: CHART.height - CHART.bottom });
  const cursor = upright("cursor", 0), slider = byId("chart");
  const restingT = () => kept.cursor ?? pickedPoints().at(-1)?.t ?? report.timeline.at(-1).t;
  // With no time, the cursor is put away.
  const pointAt = (t) => {
    kept.cursor = t;
    const shown = nearestPoint(restingT(), plain.points);
    fill(cursor, { x1: scales.x(shown.t), x2: scales.x(shown.t), visibility: t === undefined ? "hidden" : "visible" }, []);
    fill(slider, { "aria-valuemax": Math.round(scales.end), "aria-valuenow": Math.round(shown.t),
      "aria-valuetext": [clockAt(shown.t), chart.stacked && formatSize(shown.total)].filter(Boolean).join(", ") }, []);
    showLegend(chart, shown);
  };
  const timeOf = (event) => nearestPoint(((event.clientX - slider.getBoundingClientRect().left - scales.x(0)) /
    (scales.x(scales.end) - scales.x(0))) * scales.end).t;

  Object.assign(slider, {
    onpointermove: (event) => pointAt(timeOf(event)), onclick: (event) => pick(timeOf(event)),
    onpointerleave: () => pointAt(undefined), onblur: () => pointAt(undefined),
    onkeydown: (event) => answerChartKey(event, report.timeline.indexOf(nearestPoint(restingT())), pointAt),
  });
  slider.replaceChildren(svg("svg", { width, height: CHART.height, "aria-hidden": true },
    axes(scales), shapes.map((shape) => shapeElement(chart, shape, scales)),
    scales.showLimit && limitLine(chart, scales), eventMarks(events, scales),
    pickedPoints().map((point) => upright("picked", point.t)), cursor));
  byId("chart-caption").textContent = chart.caption;
  pointAt(kept.cursor);
}

function showTimeline() {
  const devices = new Set(report.timeline.flatMap((point) => Object.keys(point.gpus).map(Number)));
  const cgroups = new Map(report.timeline.flatMap((point) => point.cgroups.map((cgroup) => [cgroup.path, cgroup])));
  const charts = [hostChart(), ...[...devices].map(gpuChart), ...[...cgroups.values()].map(cgroupChart), layersChart()]
    .filter((chart) => chart.points.length);
  const first = report.findings[0], titleOf = (chart) => chart.title;
  // With no finding, a job on a GPU opens on the one where it holds the most.
  const device = first ? first.device : [...report.gpu_accounts].sort((a, b) => (b.tensor ?? 0) - (a.tensor ?? 0))[0]?.device;
  const wanted = device !== undefined ? deviceName(device)
    : cgroups.get(first?.cgroup)?.name ?? first?.cgroup;
  showTabs(byId("chart-tabs"), charts, charts.find((chart) => chart.title === wanted) ?? charts[0], titleOf, titleOf, drawChart);
  showPicked();
}
