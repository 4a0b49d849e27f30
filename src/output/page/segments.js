
// A segment's `runs` are sizes that take turns: in use, free, in use, and so on.

const SEGMENTS_DRAWN = 300;
const freeRuns = (segment) => segment.runs.filter((_, index) => index % 2);
const freeBytes = (segment) => sum(freeRuns(segment), (bytes) => bytes);
const isIdle = (segment) => freeBytes(segment) === segment.bytes;

function segmentBar(segment, lineBytes) {
  let start = 0;
  const runs = segment.runs.map((bytes, index) => {
    const left = (100 * start) / segment.bytes;
    start += bytes;
    return index % 2 === 0 && bytes > 0 &&
      html("i", { style: { left: `${left}%`, width: `${(100 * bytes) / segment.bytes}%` } });
  });
  return html("div", {
    class: isIdle(segment) ? "idle" : undefined, style: { width: `${(100 * segment.bytes) / lineBytes}%` },
    title: `${formatSize(segment.bytes)}, of which ${formatSize(freeBytes(segment))} is free`,
  }, runs);
}

function describeSegments(segments) {
  const idle = sum(segments.filter(isIdle), freeBytes), trapped = sum(segments, freeBytes) - idle;
  const largest = segments.flatMap(freeRuns).reduce((a, b) => Math.max(a, b), 0);
  return `${formatSize(sum(segments, (segment) => segment.bytes))} in ${counted(segments.length, "segment")}. ` +
    `${formatSize(trapped)} is free between live tensors, and ${formatSize(idle)} in segments that have none. ` +
    `The largest tensor that fits without a new segment is ${formatSize(largest)}.` +
    (segments.length > SEGMENTS_DRAWN ? ` The ${SEGMENTS_DRAWN} largest are drawn.` : "");
}

function missingSegments() {
  if (report.segments.length || !report.gpu_accounts.some((account) => account.allocator === "pytorch")) return null;
  return html("p", { class: "quiet", id: "no-segments" }, prose("This report has no picture of PyTorch's segments. " + (report.is_census
    ? "A census does not list them: watch the job with --listen, or with --format html, to see them."
    : "They are listed only while they stand still, and a plain --record keeps only the last. Record with -a to keep them all.")));
}

function segmentPictures() {
  const groups = new Map();
  for (const segment of report.segments) {
    const owner = report.processes.find((process) => process.pid === segment.pid) ?? segment;
    const title = `${deviceName(segment.device)} of ${processName(owner)}`;
    if (!groups.has(title)) groups.set(title, []);
    groups.get(title).push(segment);
  }
  return [...groups].map(([title, segments]) => {
    const drawn = segments.sort((a, b) => b.bytes - a.bytes).slice(0, SEGMENTS_DRAWN);
    const lineBytes = Math.max(drawn[0].bytes, sum(drawn, (segment) => segment.bytes) / 6);
    return html("figure", {},
      html("figcaption", {}, html("b", {}, title), ": ", describeSegments(segments)),
      html("div", { class: "segments", role: "img", "aria-label": `The segments on ${title}` },
        drawn.map((segment) => segmentBar(segment, lineBytes))),
      html("p", { class: "key quiet" }, html("span", { class: "used" }, "tensors"),
        html("span", { class: "trapped" }, "free between tensors"), html("span", { class: "idle" }, "wholly free")));
  });
}
