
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
  kernel: "The kernel's own slab objects and pages",
};

const flame = { layer: null, root: null, zoomed: null, query: "", elements: new Map() };

const hasPython = (row) => framesOf(row).some((frame) => frame.python);
const matches = (frame) =>
  [frame.name, placeOf(frame), frame.module, frame.source].some((text) => text?.toLowerCase().includes(flame.query));

// Outermost first. Without native frames, a stack that has no others still keeps the one that matters most.
function pathOf(row, hideNative) {
  const frames = framesOf(row).reverse(), python = frames.filter((frame) => frame.python);
  const start = report.processes.length > 1 && row.pid ? [{ name: processName(row) }] : [];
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
  if (unlistedBytes(layer) > 0)
    add([{ name: `[${describeUnlisted(layer)}]`, key: "unlisted" }], { bytes: unlistedBytes(layer), estimated: layer.estimated });
  return root;
}

const unlistedBytes = (layer) =>
  (layer.isPast || layer.stacks > layer.rows.length ? layer.bytes - sum(layer.rows, (row) => row.bytes) : 0);
const describeUnlisted = (layer) => (layer.isPast ? "smaller stacks" : counted(layer.stacks - layer.rows.length, "smaller stack"));

// Outermost first, without the root.
const keysOf = (node) => (node.parent ? [...keysOf(node.parent), node.frame.key] : []);

// Frames may have been hidden or shown since, or be gone: the innermost that is still there stands for the path.
function findNode(keys) {
  const wanted = new Set(keys);
  let best = { node: flame.root, depth: -1, shared: 0 };
  const visit = (node, shared) => {
    const depth = keys.lastIndexOf(node.frame.key);
    if (depth >= 0 && (depth - best.depth || shared - best.shared || node.bytes - best.node.bytes) > 0)
      best = { node, depth, shared };
    for (const child of node.children.values()) visit(child, shared + (wanted.has(child.frame.key) ? 1 : -0.01));
  };
  if (keys.length) visit(flame.root, 0);
  return best.node;
}

function zoomTo(node) {
  kept.zoom[flame.layer.name] = kept.focus = keysOf(node);
  drawFlame(node);
}

// The graph is one tab stop, and the arrow keys move within it.
function moveFocus(event, node) {
  const shown = (nodes) => [...nodes].filter((each) => flame.elements.has(each)).sort((a, b) => b.bytes - a.bytes);
  const row = shown(node.parent?.children.values() ?? []), index = row.indexOf(node);
  const moves = { ArrowUp: node.parent, ArrowDown: shown(node.children.values())[0], ArrowLeft: row[index - 1], ArrowRight: row[index + 1] };
  if (!(event.key in moves)) return;
  event.preventDefault();
  flame.elements.get(moves[event.key])?.focus();
}

function setTabStop(node) {
  for (const [other, element] of flame.elements) element.tabIndex = other === node ? 0 : -1;
}

function frameClass(frame) {
  if (frame.user) return "own";
  return frame.python ? "package" : frame.library ? "native" : "runtime";
}

function showDetail(node) {
  byId("flame-detail").textContent = node
    ? [`${sizeOf(node)} (${formatShare(node.bytes, flame.root.bytes)})`, describeFrame(node.frame)].join(" · ")
    : "Callers are above, and width is bytes. Click a frame to zoom in, or use the arrow keys and Enter.";
}

function frameElement(node, depth, left, width, isCaller) {
  const { frame } = node, place = frame.file && placeOf(frame, baseName);
  const label = [frame.name, place, width > 0.3 && frame.user && frame.source, sizeOf(node)].filter(Boolean).join(" · ");
  const classes = ["frame", frameClass(frame), isCaller && "caller", flame.query && matches(frame) && "match"];
  const element = html("button", {
    type: "button", class: classes.filter(Boolean).join(" "),
    title: [describeFrame(frame), frame.source, sizeOf(node)].filter(Boolean).join("\n"),
    style: { top: `${depth * FRAME_HEIGHT}px`, left: `${100 * left}%`, width: `${100 * width}%` },
    "aria-label": label, onclick: () => zoomTo(node), onpointerenter: () => showDetail(node),
    onkeydown: (event) => moveFocus(event, node),
    onfocus: () => {
      kept.focus = keysOf(node);
      setTabStop(node);
      showDetail(node);
    },
  }, width > 0.02 && label);
  flame.elements.set(node, element);
  return element;
}

function drawFlame(zoomed) {
  const callers = [], container = byId("flame"), hadFocus = container.contains(document.activeElement);
  const { scrollTop } = container;
  flame.elements.clear();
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
  container.scrollTop = scrollTop;
  byId("reset-zoom").disabled = zoomed === flame.root;
  showDetail(null);
  const stop = [findNode(kept.focus ?? []), zoomed].find((node) => flame.elements.has(node));
  setTabStop(stop);
  if (hadFocus) flame.elements.get(stop)?.focus({ preventScroll: true });
}

// A stack counts once, however many of its frames match, and whether they are hidden or not.
function applySearch() {
  const { layer } = flame, hideNative = byId("hide-native").checked;
  flame.query = kept.query.trim().toLowerCase();
  const matching = new Set(report.frames.filter(matches));
  const found = (row, hide) => pathOf(row, hide).some((frame) => matching.has(frame) || (!frame.file && matches(frame)));
  const rows = flame.query ? layer.rows.filter((row) => found(row, false)) : layer.rows;
  const match = { bytes: sum(rows, (row) => row.bytes), estimated: rows.some((row) => row.estimated) };
  const unseen = flame.query && hideNative && !rows.some((row) => found(row, true));
  const unsearchedBytes = unlistedBytes(layer) + sum(layer.rows, (row) => (row.folded && !rows.includes(row) ? row.bytes : 0));
  const unsearched = unsearchedBytes > 0
    ? `. Not searched: ${describeUnlisted(layer)}, with ${formatShare(unsearchedBytes, layer.bytes)}` : "";

  byId("matched").textContent = !flame.query ? "" : (!rows.length ? "No match"
    : `${sizeOf(match)} (${formatShare(match.bytes, layer.bytes)}) matches${unseen ? ", in hidden native frames" : ""}`) + unsearched;
  byId("lines").replaceChildren(rows.length ? linesTable(rows, layer) : "");
  drawFlame(flame.zoomed);
}

function showLayer(layer) {
  flame.layer = layer;
  flame.root = buildTree(layer, byId("hide-native").checked);
  flame.zoomed = findNode(kept.zoom[layer.name] ?? []);
  byId("layer-caption").textContent = [
    `${LAYER_MEANINGS[layer.name]}, since attach. Layers overlap, so never add them up.`,
    layer.rows.some((row) => row.folded) && "For an earlier moment, small stacks have only their own line, with no callers.",
    layer.estimated && "~ marks an estimate from a sample.",
    layer.windowed && "Some blocks were traced only for a short time, and may have been freed since.",
  ].filter(Boolean).join(" ");
  applySearch();
}

function showStacks() {
  const point = pickedPoints().at(-1), layers = point ? layersAt(point) : report.layers;
  const largest = layers.find((layer) => layer.name === report.main_layer && (layer.stacks || !point));
  const first = largest ?? layers.find((layer) => layer.stacks) ?? layers[0];
  byId("stacks").hidden = !first || report.no_probes;
  if (byId("stacks").hidden) return;
  byId("stacks-title").textContent =
    `Lines that allocated it${point ? `, at ${clockAt(point.t)}` : report.peak ? ", at the peak" : ""}`;
  byId("hide-native").checked = kept.hideNative ?? sum(first.rows.filter(hasPython), (row) => row.bytes) > first.bytes / 2;
  showTabs(byId("layer-tabs"), layers.filter((layer) => layer.stacks || layer === first), first, (layer) => layer.name,
    (layer) => `${layer.name} ${sizeOf(layer)}`, showLayer);
}

function answerFlameTools() {
  byId("search").value = kept.query;
  byId("search").addEventListener("input", (event) => applySearch((kept.query = event.target.value)));
  byId("hide-native").addEventListener("change", (event) => {
    kept.hideNative = event.target.checked;
    showLayer(flame.layer);
  });
  byId("reset-zoom").addEventListener("click", () => zoomTo(flame.root));
}
