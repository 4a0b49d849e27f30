
const OWNER_TONES = {
  variable: "own", garbage: "match", native: "native", allocator: "package", mapping: "package", interpreter: "runtime",
};
// A tile smaller than this share of the map has no room for words.
const LEAST_LABELLED_SHARE = 0.012;
const MAP_ASPECT = 4;

// Splits the tiles, largest first, into two halves of about equal size, across the box's longer side.
function layOut(tiles, box) {
  if (tiles.length < 2) return tiles.map((tile) => ({ ...tile, box }));
  const total = sum(tiles, (tile) => tile.bytes);
  let count = 1, first = tiles[0].bytes;
  while (count < tiles.length - 1 && first + tiles[count].bytes / 2 < total / 2) first += tiles[count++].bytes;
  const [start, size] = box.width * MAP_ASPECT >= box.height ? ["left", "width"] : ["top", "height"];
  const cut = (box[size] * first) / total;
  return [
    ...layOut(tiles.slice(0, count), { ...box, [size]: cut }),
    ...layOut(tiles.slice(count), { ...box, [start]: box[start] + cut, [size]: box[size] - cut }),
  ];
}

function ownerMap(census, place) {
  const tiles = [
    ...census.owners.map((owner) => ({ ...owner, bytes: owner[place], tone: OWNER_TONES[owner.kind] })),
    { name: "smaller owners", tone: "runtime",
      bytes: census[place] - census[`unexplained_${place}`] - sum(census.owners, (owner) => owner[place]) },
    { name: "unexplained", bytes: census[`unexplained_${place}`], tone: "runtime" },
  ].filter((tile) => tile.bytes > 0).sort((a, b) => b.bytes - a.bytes);
  const percent = (box) => Object.fromEntries(Object.entries(box).map(([side, value]) => [side, `${value}%`]));
  return html("div", { class: "treemap", role: "img", "aria-label": "The owners by size; the table below lists them" },
    layOut(tiles, { left: 0, top: 0, width: 100, height: 100 }).map((tile) =>
      html("div", {
        style: { ...percent(tile.box), background: `var(--${tile.tone})` },
        title: [tile.name, formatSize(tile.bytes), tile.contents].filter(Boolean).join("\n"),
      }, tile.bytes >= census[place] * LEAST_LABELLED_SHARE && [html("b", {}, tile.name), html("p", {}, formatSize(tile.bytes))])));
}

function ownerTable(name, owners) {
  const sizeIfAny = (title, key) =>
    numberColumn(title, (owner) => owner[key] || undefined, (owner) => formatSize(owner[key] || undefined));
  return sortableTable(name, [
    textColumn("Owner", (owner) => owner.name, (owner) => [
      owner.kind === "variable" ? html("code", {}, owner.name) : `${owner.kind}: ${owner.name}`,
      owner.shared_with && html("div", { class: "where" }, `shared with ${owner.shared_with}`),
      owner.error !== undefined && html("div", { class: "where" }, `an estimate, give or take ${formatSize(owner.error)}`),
      owner.release && html("details", { class: "where" }, html("summary", {}, "to free it"), html("pre", {}, owner.release)),
    ], "wide"),
    textColumn("Contents", (owner) => owner.contents, undefined, "wide"),
    sizeIfAny("Host", "host"),
    sizeIfAny("GPU", "gpu"),
    sizeColumn("Deleting frees", "retained"),
  ], owners);
}

function showOwners() {
  const point = pickedPoints().at(-1);
  const views = (point ? censusesAt(point) : report.censuses).flatMap((census) =>
    ["host", "gpu"].filter((place) => census[place] > 0).map((place) => ({ census, place })));
  byId("owners").hidden = !views.length;
  if (!views.length) return;
  const label = ({ census, place }) =>
    `${processName(census)}, ${place === "gpu" ? "GPU" : "host"}: ${formatSize(census[place])}`;
  showTabs(byId("owner-tabs"), views, views[0], ({ census, place }) => `${census.pid} ${place}`, label, ({ census, place }) => {
    byId("owners-title").textContent = point ? `What held it at ${clockAt(point.t)}`
      : census.lives ? "What holds it now" : "What held it before the process ended";
    byId("owner-view").replaceChildren(
      html("p", { class: "quiet" },
        report.is_census ? "All that is resident, each byte once."
          : `All that was resident at ${clockAt(census.t)}, each byte once.`,
        census.partial && " The census stopped at a limit, so owners have at least this much."),
      ownerMap(census, place),
      ownerTable("owners", census.owners.filter((owner) => owner[place] > 0).sort((a, b) => b[place] - a[place])));
  });
}
