
// From the bottom of the picture up: what lasts longest comes first.
const TENSOR_ROLES = {
  parameters: "parameters", optimizer: "optimizer state", kv_cache: "KV cache", other: "other",
  gradients: "gradients", activations: "activations", temporaries: "temporaries",
};
const STEP_WIDTH = 1000, STEP_HEIGHT = 220, STEP_MARGIN = 22;
const totalOf = (roles) => sum(Object.values(roles), (bytes) => bytes);

function stepPicture(peak) {
  const totals = peak.moments.map(totalOf), highest = totals.indexOf(Math.max(...totals));
  // A limit far above the step would leave it too flat to read.
  const limit = peak.room !== undefined && peak.room < 3 * peak.bytes && peak.bytes + peak.room;
  const x = (index) => (STEP_WIDTH * index) / (totals.length - 1);
  const y = (bytes) => STEP_HEIGHT - ((STEP_HEIGHT - STEP_MARGIN) * bytes) / Math.max(limit, totals[highest], 1);
  let below = totals.map(() => 0);
  const areas = Object.keys(TENSOR_ROLES).map((role) => {
    const above = below.map((bytes, index) => bytes + peak.moments[index][role]);
    const points = (levels) => levels.map((bytes, index) => `${x(index)},${y(bytes)}`);
    const outline = [...points(above), ...points(below).reverse()].join(" ");
    below = above;
    return svg("polygon", { class: role, points: outline }, svg("title", {}, TENSOR_ROLES[role]));
  });
  const isLate = highest > totals.length / 2;
  return svg("svg", { class: "step", viewBox: `0 0 ${STEP_WIDTH} ${STEP_HEIGHT}`, role: "img", "aria-label": "One step's tensors by role" },
    areas,
    limit && [svg("line", { class: "limit", x1: 0, x2: STEP_WIDTH, y1: y(limit), y2: y(limit) }),
      svg("text", { x: 0, y: y(limit) - 6 }, `room for ${formatSize(limit)} of tensors`)],
    svg("circle", { cx: x(highest), cy: y(totals[highest]), r: 4 }),
    svg("text", { x: x(highest) + (isLate ? -9 : 9), y: y(totals[highest]) + 4, "text-anchor": isLate ? "end" : "start" },
      `peak ${formatSize(totals[highest])}`));
}

function describePeak(peak) {
  return [
    peak.is_failure ? `tensors held ${formatSize(peak.bytes)} when an allocation failed.` : `tensors peak at ${peak.on_host ? "about " : ""}${formatSize(peak.bytes)}.`,
    peak.on_host && peak.unknown === undefined && "A model that was loaded before attach is left out until a census has counted it.",
    peak.room !== undefined &&
      `That leaves ${formatSize(peak.room)}${peak.batch_times ? `, enough for ${peak.batch_times} times the batch` : ""}.`,
    peak.unknown && `The role of ${formatSize(peak.unknown)} is not known, and it counts as other.`,
    peak.moments.length > 1 && "The picture is of one step, in the order of its allocations.",
  ].filter(Boolean).join(" ");
}

function peakPictures(onHost) {
  return report.peaks.filter((peak) => peak.bytes && Boolean(peak.on_host) === onHost).map((peak) => {
    const owner = report.processes.find((process) => process.pid === peak.pid) ?? peak;
    const key = `peak ${peak.pid} ${peak.device} ${peak.is_failure} ${onHost}`;
    const line = textColumn("Line", (item) => (item.at ? placeOf(item.at, baseName) : ""));
    return html("figure", {},
      html("figcaption", {}, html("b", {}, onHost ? processName(owner) : `${deviceName(peak.device)} of ${processName(owner)}`), ": ", describePeak(peak)),
      peak.moments.length > 1 && stepPicture(peak),
      html("p", { class: "key roles quiet" }, Object.entries(TENSOR_ROLES).map(([role, name]) =>
        (peak.roles[role] || peak.moments.some((moment) => moment[role])) &&
          html("span", { class: role }, `${name} ${formatSize(peak.roles[role])}`))),
      peak.remedies.length && sortableTable(`${key} remedies`,
        [textColumn("What would make it smaller", (remedy) => remedy.text.replaceAll("`", "")), line, sizeColumn("Saves about", "bytes")], peak.remedies),
      peak.largest.length && sortableTable(`${key} largest`,
        [textColumn("Largest tensors, by module or operation", (part) => part.name ?? ""), line,
          textColumn("Role", (part) => TENSOR_ROLES[part.role]), sizeColumn("At the peak", "bytes")], peak.largest),
      peak.modules.length && sortableTable(`${key} modules`,
        [textColumn("Module", (part) => part.name), sizeColumn("At the peak", "bytes")], peak.modules));
  });
}
