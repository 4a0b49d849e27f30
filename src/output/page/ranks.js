
// A rank has its sizes in MiB, one for each point of the timeline, with null where it did not run.

const MIB = 1 << 20, ODD_RANKS = 3;
// A rank is drawn as an odd one if it is this share of the median away from it.
const ODD_SHARE = 0.15;
const RANK_PLACES = { gpu: "GPU memory", host: "Host memory" };

const latestSize = (rank, place) => (rank[place].findLast((size) => size !== null) ?? 0) * MIB;
const medianOf = (values) => [...values].sort((a, b) => a - b)[(values.length - 1) >> 1];

function oddRanks(ranks, place) {
  const median = medianOf(ranks.map((rank) => latestSize(rank, place)));
  const distance = (rank) => Math.abs(latestSize(rank, place) - median);
  return ranks.filter((rank) => distance(rank) > ODD_SHARE * median).sort((a, b) => distance(b) - distance(a)).slice(0, ODD_RANKS);
}

function drawRanks({ ranks, place }) {
  const width = Math.max(240, byId("rank-chart").clientWidth), odd = oddRanks(ranks, place);
  const most = ranks.reduce((high, rank) => Math.max(high, ...rank[place]), 0) * MIB;
  const scales = scalesOf({ points: [] }, [{ to: [1.06 * most] }], [], width);
  let labelY = -Infinity;
  const trace = (rank) => {
    const points = rank[place].flatMap((size, index) =>
      (size === null ? [] : [[scales.x(report.timeline[index].t), scales.y(size * MIB)]]));
    const isOdd = odd.includes(rank), [x, y] = points.at(-1) ?? [];
    // A lone report is drawn as a short line, and labels that would overlap move down.
    if (points.length === 1) points.unshift([x - 40, y]);
    if (isOdd) labelY = Math.max(y - 6, labelY + 13);
    return points.length && svg("g", { class: isOdd ? "odd" : undefined },
      svg("title", {}, processName(rank)), svg("polyline", { points: points.join(" ") }),
      isOdd && svg("text", { x, y: labelY, "text-anchor": "end" }, `rank ${rank.rank}`));
  };
  const bySize = (a, b) => latestSize(b, place) - latestSize(a, place);
  replace(byId("rank-chart"),
    svg("svg", { width, height: CHART.height, role: "img", "aria-label": "The memory of each rank over time; the table below lists them" },
      axes(scales), [...ranks.filter((rank) => !odd.includes(rank)), ...odd.sort(bySize)].map(trace)));
  const sizes = Object.entries(RANK_PLACES).map(([key, title]) =>
    numberColumn(title, (rank) => latestSize(rank, key) || undefined, (rank) => formatSize(latestSize(rank, key))));
  replace(byId("rank-view"), sortableTable("ranks", [
    textColumn("Rank", (rank) => rank.rank, (rank) => report.names[rank.pid] ?? `rank ${rank.rank}, exited`), ...sizes,
    textColumn("Findings", (rank) => rank.findings?.[0], (rank) => rank.findings?.map((kind) => badge(kind))),
  ], [...ranks].sort(bySize)));
}

function showRanks() {
  const jobs = [...new Set(report.ranks.map((rank) => rank.job))];
  const views = jobs.flatMap((job) => Object.keys(RANK_PLACES).map((place) =>
    ({ job, place, ranks: report.ranks.filter((rank) => rank.job === job) })))
    .filter(({ ranks, place }) => ranks.length > 1 && ranks.some((rank) => latestSize(rank, place)));
  byId("ranks").hidden = !views.length;
  if (!views.length) return;
  const label = ({ job, place }) => RANK_PLACES[place] + (jobs.length > 1 ? ` of ${job}` : "");
  showTabs(byId("rank-tabs"), views, views.find(({ ranks, place }) => oddRanks(ranks, place).length) ?? views[0],
    ({ job, place }) => `${job} ${place}`, label, drawRanks);
}

function tenantTable() {
  const rows = report.gpus.flatMap((gpu) => [
    ...gpu.tenants.map((tenant) => ({ ...tenant, gpu, name: `${tenant.name ?? "unknown"} (pid ${tenant.pid}${tenant.watched ? "" : ", not watched"})` })),
    ...(gpu.unlisted ? [{ gpu, name: "no listed process", bytes: gpu.unlisted }] : []),
  ]);
  return rows.length > 1 && sortableTable("tenants", [
    textColumn("GPU", ({ gpu }) => `${deviceName(gpu.device)}${gpu.host ? ` of ${gpu.host}` : ""}`),
    numberColumn("In use", ({ gpu }) => gpu.used, ({ gpu }) => `${formatSize(gpu.used)} of ${formatSize(gpu.total)}`),
    textColumn("Who is on it", (row) => row.name),
    textColumn("User", (row) => row.user),
    textColumn("Job", (row) => row.job),
    sizeColumn("Memory", "bytes"),
    sizeColumn("Peak", "peak"),
  ], rows);
}
