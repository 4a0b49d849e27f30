"use strict";
// The scripts of this folder are joined into one, in the order that mk/output.mk gives.
// Names come from the watched program: they enter the page only as text nodes or attribute values.

let report = JSON.parse(document.getElementById("data").textContent);
// All that the reader has chosen. The page is drawn from this and the report alone, so it can be drawn again.
const kept = { tabs: {}, tables: {}, scrolls: {}, opened: {}, zoom: {}, query: "" };
const byId = (id) => document.getElementById(id);
const sum = (items, value) => items.reduce((total, item) => total + (value(item) ?? 0), 0);

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name === "style") Object.assign(node.style, value);
    else if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (value !== undefined) node.setAttribute(name, value);
  }
  for (const child of children.flat(3)) if (child) node.append(child);
  return node;
}

function replace(node, ...children) {
  node.replaceChildren();
  fill(node, {}, children);
}

const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

function formatSize(bytes) {
  if (bytes === undefined) return "–";
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
  let unit = 0;
  for (; Math.abs(bytes) >= 1023.5 && unit + 1 < units.length; unit++) bytes /= 1024;
  const size = Math.abs(bytes);
  return `${bytes.toFixed(!unit || size >= 99.95 ? 0 : size >= 9.995 ? 1 : 2)} ${units[unit]}`;
}

function formatRate(bytesPerSecond) {
  if (!bytesPerSecond) return "–";
  const speed = Math.abs(bytesPerSecond);
  const [seconds, unit] = speed >= 100 * 1024 ? [1, "s"] : speed >= 16 * 1024 ? [60, "min"] : [3600, "h"];
  return `${bytesPerSecond > 0 ? "+" : ""}${formatSize(bytesPerSecond * seconds)}/${unit}`;
}

function formatDuration(seconds) {
  if (seconds === undefined) return "–";
  if (seconds < 120) return `${+seconds.toFixed(seconds < 10 ? 1 : 0)} s`;
  if (seconds < 2 * 3600) return `${Math.round(seconds / 60)} min`;
  if (seconds < 48 * 3600) return `${+(seconds / 3600).toFixed(1)} h`;
  return `${+(seconds / 86400).toFixed(1)} days`;
}

const timeAt = (t) => report.time_ms - 1000 * (report.elapsed_s - t);
const formatClock = (ms) => new Date(ms).toLocaleTimeString("en-GB");
const formatTime = (ms) => new Date(ms).toLocaleString("sv-SE");
const clockAt = (t) => formatClock(timeAt(t));

const formatCount = (count) => count.toLocaleString("en-US");
const formatShare = (part, whole) => `${(whole > 0 ? (100 * part) / whole : 0).toFixed(1)}%`;
const counted = (count, noun, plural = `${noun}s`) => `${formatCount(count)} ${count === 1 ? noun : plural}`;
const sizeOf = (item) => (!item.estimated ? "" : item.bytes < 0 ? "~ " : "~") + formatSize(item.bytes);
const processName = (item) => report.names[item.pid] ?? `pid ${item.pid}`;
// As in model/device.h: below -1, a device has only its process's own ordinal.
const deviceName = (device) => (device >= 0 ? `GPU ${device}` : device === -1 ? "unknown GPU" : `cuda:${-2 - device}`);
const baseName = (path) => path.slice(path.lastIndexOf("/") + 1);

// Innermost first. Of a sum of small stacks, only the line that they share is known.
function framesOf(item) {
  if (item.folded) return [report.frames[item.lead]];
  const frames = [];
  for (let node = item.node; node; node = report.nodes[2 * node - 2])
    frames.push(report.frames[report.nodes[2 * node - 1]]);
  return frames;
}

function placeOf(frame, shorten = (path) => path) {
  if (!frame.file) return frame.module ?? "";
  return shorten(frame.file) + (frame.line ? `:${frame.line}` : "");
}

function describeFrame(frame) {
  const marks = [frame.inlined && "inlined", frame.inferred && "inferred from another thread"];
  return [frame.name, placeOf(frame), ...marks.map((mark) => mark && `(${mark})`)].filter(Boolean).join("  ");
}

// The list is made when it is first opened: a table can have thousands.
function stackDetails(item, summary, place) {
  const lead = report.frames[item.lead];
  const key = JSON.stringify([place, item.pid, item.layer, item.kind, lead && describeFrame(lead)]);
  const details = html("details", {}, html("summary", { "data-key": key }, summary));
  const list = () => details.childElementCount === 1 && details.append(html("ol", { class: "frames" },
    framesOf(item).map((frame) => html("li", { class: frame.user ? "mine" : undefined }, describeFrame(frame))),
    item.truncated && html("li", {}, "[truncated]")));
  details.addEventListener("toggle", () => (kept.opened[key] = details.open) && list());
  if ((details.open = kept.opened[key])) list();
  return details;
}

// A <details> that stays open, and keeps the focus, when the page is drawn again.
function keptDetails(key, attributes, summary, ...children) {
  const details = html("details", { ...attributes, ontoggle: () => (kept.opened[key] = details.open) },
    html("summary", { "data-key": key }, summary), children);
  details.open = kept.opened[key];
  return details;
}

// `keyOf` names an item from one report to the next.
function showTabs(container, items, first, keyOf, label, choose) {
  const select = (item) => {
    items.forEach((other, index) => buttons[index].setAttribute("aria-pressed", other === item));
    choose(item);
  };
  const buttons = items.map((item) => html("button", {
    type: "button", "data-key": `${container.id} ${keyOf(item)}`,
    onclick: () => ((kept.tabs[container.id] = keyOf(item)), select(item)),
  }, label(item)));
  container.replaceChildren(...buttons);
  select(items.find((item) => keyOf(item) === kept.tabs[container.id]) ?? first);
}
