
const FRAME_HEIGHT = 22;
// Narrower frames could not be clicked; they appear on zooming in.
const LEAST_WIDTH = 0.001;
const LAYER_MEANINGS = {
  heap: "Blocks from malloc and its family",
  mmap: "Address space that was mapped",
  pages: "Resident pages, by the stack that first touched them",
  gpu: "Device and managed memory from the CUDA driver",
  pinned: "Page-locked host memory from the CUDA driver",
  tensor: "Blocks from the framework's own allocator",
};

const flame = { layer: null, root: null, zoomed: null, query: "", order: { title: "Held", direction: -1 } };

const hasPython = (row) => framesOf(row).some((frame) => frame.python);
const matches = (frame) =>
  [frame.name, placeOf(frame), frame.module, frame.source].some((text) => text?.toLowerCase().includes(flame.query));

// Outermost first. Without native frames, a stack that has no others still keeps the one that matters most.
function pathOf(row, hideNative) {
  const frames = framesOf(row).reverse(), python = frames.filter((frame) => frame.python);
  const start = report.processes.length > 1 ? [{ name: processName(row) }] : [];
  if (!frames.length) return [...start, { name: "[no stack]" }];
  if (row.truncated) start.push({ name: "[truncated]" });
  if (!hideNative) return [...start, ...frames];
  return [...start, ...(python.length ? python : [{ name: "[native code]" }, report.frames[row.lead]])];
}

function buildTree(layer, hideNative) {
  const nodeOf = (frame, parent) => ({ frame, parent, bytes: 0, children: new Map() });
  const root = { ...nodeOf({ name: `${layer.name} layer` }, null), bytes: layer.bytes, estimated: layer.estimated };
  const add = (path, row) => path.reduce((parent, frame) => {
    frame.key ??= describeFrame(frame);
    if (!parent.children.has(frame.key)) parent.children.set(frame.key, nodeOf(frame, parent));
    const node = parent.children.get(frame.key);
    node.bytes += row.bytes;
    node.estimated ||= row.estimated;
    return node;
  }, root);

  for (const row of layer.rows) add(pathOf(row, hideNative), row);
  if (layer.stacks > layer.rows.length)
    add([{ name: `[${counted(layer.stacks - layer.rows.length, "smaller stack")}]` }],
      { bytes: layer.bytes - sum(layer.rows, (row) => row.bytes), estimated: layer.estimated });
  return root;
}

function frameClass(frame) {
  if (frame.user) return "own";
  return frame.python ? "package" : frame.library ? "native" : "runtime";
}

function showDetail(node) {
  byId("flame-detail").textContent = node
    ? [`${sizeOf(node)} (${formatShare(node.bytes, flame.root.bytes)})`, describeFrame(node.frame)].join(" · ")
    : "Callers are above, and width is bytes. Click a frame to zoom in.";
}

function frameElement(node, depth, left, width, isCaller) {
  const { frame } = node, place = frame.file && placeOf(frame, baseName);
  const label = [frame.name, place, width > 0.3 && frame.user && frame.source, sizeOf(node)].filter(Boolean).join(" · ");
  const classes = ["frame", frameClass(frame), isCaller && "caller", flame.query && matches(frame) && "match"];
  return html("button", {
    type: "button", class: classes.filter(Boolean).join(" "),
    title: [describeFrame(frame), frame.source, sizeOf(node)].filter(Boolean).join("\n"),
    style: { top: `${depth * FRAME_HEIGHT}px`, left: `${100 * left}%`, width: `${100 * width}%` },
    onclick: () => drawFlame(node), onpointerenter: () => showDetail(node), onfocus: () => showDetail(node),
  }, width > 0.02 && label);
}

function drawFlame(zoomed) {
  const callers = [], container = byId("flame"), hadFocus = container.contains(document.activeElement);
  for (let node = zoomed.parent; node; node = node.parent) callers.unshift(node);
  const elements = callers.map((node, depth) => frameElement(node, depth, 0, 1, true));
  let deepest = 0;
  const place = (node, depth, left) => {
    const width = node.bytes / zoomed.bytes;
    if (!(width >= LEAST_WIDTH)) return;
    deepest = Math.max(deepest, depth);
    elements.push(frameElement(node, depth, left, width, false));
    for (const child of [...node.children.values()].sort((a, b) => b.bytes - a.bytes)) {
      place(child, depth + 1, left);
      left += child.bytes / zoomed.bytes;
    }
  };

  place(zoomed, callers.length, 0);
  flame.zoomed = zoomed;
  container.replaceChildren();
  fill(container, { style: { height: `${(deepest + 1) * FRAME_HEIGHT}px` } },
    elements.length ? elements : [html("p", { class: "quiet" }, "Nothing is held in this layer.")]);
  if (hadFocus) elements[callers.length]?.focus({ preventScroll: true });
  byId("reset-zoom").disabled = zoomed === flame.root;
  showDetail(null);
}

// A stack counts once, however many of its frames match, and whether they are hidden or not.
function applySearch() {
  const { layer } = flame, hideNative = byId("hide-native").checked;
  flame.query = byId("search").value.trim().toLowerCase();
  const matching = new Set(report.frames.filter(matches));
  const found = (row, hide) => pathOf(row, hide).some((frame) => matching.has(frame) || (!frame.file && matches(frame)));
  const rows = flame.query ? layer.rows.filter((row) => found(row, false)) : layer.rows;
  const match = { bytes: sum(rows, (row) => row.bytes), estimated: rows.some((row) => row.estimated) };
  const unseen = flame.query && hideNative && !rows.some((row) => found(row, true));

  byId("matched").textContent = !flame.query ? "" : !rows.length ? "No match"
    : `${sizeOf(match)} (${formatShare(match.bytes, layer.bytes)}) matches${unseen ? ", in hidden native frames" : ""}`;
  byId("lines").replaceChildren(rows.length ? linesTable(rows, layer, flame.order) : "");
  drawFlame(flame.zoomed);
}

function showLayer(layer) {
  flame.layer = layer;
  flame.root = flame.zoomed = buildTree(layer, byId("hide-native").checked);
  byId("layer-caption").textContent = [
    `${LAYER_MEANINGS[layer.name]}, since attach. Layers overlap, so never add them up.`,
    layer.estimated && "~ marks an estimate from a sample.",
    layer.windowed && "Windowed blocks outlived a short look, and may have been freed since.",
  ].filter(Boolean).join(" ");
  applySearch();
}

function showStacks() {
  const first = report.layers.find((layer) => layer.name === report.main_layer) ?? report.layers[0];
  byId("stacks").hidden = !first;
  if (!first) return;
  if (report.peak) byId("stacks-title").textContent = "Who held it at the peak";
  byId("hide-native").checked = sum(first.rows.filter(hasPython), (row) => row.bytes) > first.bytes / 2;
  byId("hide-native").addEventListener("change", () => showLayer(flame.layer));
  byId("search").addEventListener("input", applySearch);
  byId("reset-zoom").addEventListener("click", () => drawFlame(flame.root));
  showTabs(byId("layer-tabs"), report.layers.filter((layer) => layer.stacks || layer === first), first,
    (layer) => `${layer.name} ${sizeOf(layer)}`, showLayer);
}
