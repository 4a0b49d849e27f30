
const OWNER_TONES = {
  variable: "own", garbage: "match", native: "native", allocator: "package", mapping: "package", interpreter: "runtime",
};
const POOLS = { ...MEMORY_KINDS, heap: "live heap", tensors: "live tensors", cache: "cached by the framework", driver: "from the driver", kernel: "in the kernel" };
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

// An *account* is one process in one place: its `bytes`, and `owners` whose own `bytes` sum to that.
// Its last owner has no name if some are not known. This makes accounts of a census from an earlier time.
function accountsOf(census) {
  return ["host", "gpu"].filter((place) => census[place] > 0).map((place) => {
    const owners = census.owners.map((owner) => ({ ...owner, bytes: owner[place] })).filter((owner) => owner.bytes > 0);
    return { ...census, isPast: true, onGpu: place === "gpu", bytes: census[place], pools: [],
      owners: [...owners, { bytes: census[place] - sum(owners, (owner) => owner.bytes) }] };
  });
}

function ownerMap(account) {
  const hasOwners = account.owners.some((owner) => owner.name);
  const tiles = (hasOwners ? account.owners : account.pools.map((pool) => ({ ...pool, name: POOLS[pool.name], kind: "allocator" })))
    .filter((tile) => tile.bytes > 0).sort((a, b) => b.bytes - a.bytes);
  const percent = (box) => Object.fromEntries(Object.entries(box).map(([side, value]) => [side, `${value}%`]));
  const nameOf = (tile) => tile.name ?? (hasOwners ? "smaller owners, and not known" : "not known");
  return html("div", { class: "treemap", role: "img", "aria-label": "The owners by size; the table below lists them" },
    layOut(tiles, { left: 0, top: 0, width: 100, height: 100 }).map((tile) =>
      html("div", {
        style: { ...percent(tile.box), background: `var(--${OWNER_TONES[tile.kind] ?? "runtime"})` },
        title: [nameOf(tile), formatSize(tile.bytes), tile.contents].filter(Boolean).join("\n"),
      }, html("b", {}, nameOf(tile)), html("p", {}, formatSize(tile.bytes)))));
}

function ownerCell(owner, tableName) {
  const line = owner.lines?.find((each) => each.node);
  return [
    owner.kind === "variable" ? html("code", {}, owner.name) : [owner.kind, owner.name].filter(Boolean).join(": "),
    line && html("div", { class: "where" }, `allocated at ${lineName(report.frames[line.lead])}`),
    owner.shared_with && html("div", { class: "where" }, `shared with ${owner.shared_with}`),
    owner.error !== undefined && html("div", { class: "where" }, `an estimate, give or take ${formatSize(owner.error)}`),
    owner.release && keptDetails(`${tableName} ${owner.name}`, { class: "where" }, "to free it", html("pre", {}, owner.release)),
  ];
}

// An account's owners have a size in that place alone.
function ownerTable(name, owners) {
  const sizeIfAny = (title, key) =>
    numberColumn(title, (owner) => owner[key] || undefined, (owner) => formatSize(owner[key] || undefined));
  return sortableTable(name, [
    textColumn("Owner", (owner) => owner.name, (owner) => ownerCell(owner, name), "wide"),
    textColumn("Contents", (owner) => owner.contents, undefined, "wide"),
    ...(owners[0].bytes === undefined ? [sizeIfAny("Host", "host"), sizeIfAny("GPU", "gpu")] : [sizeColumn("Size", "bytes")]),
    sizeColumn("Freed if deleted", "retained"),
  ], owners);
}

function describeAccount(account) {
  const pools = account.pools.filter((pool) => pool.bytes >= account.bytes / 100)
    .map((pool) => `${formatSize(pool.bytes)} ${POOLS[pool.name] ?? (account.onGpu ? "context and other" : "not known")}`);
  return [
    `No byte is counted twice${account.pools.some((pool) => pool.name) ? `: ${pools.join(", ")}` : ""}.`,
    account.t === undefined ? "No census has named its variables yet."
      : !report.is_census && `The owners are from a census at ${clockAt(account.t)}` +
        (account.isPast ? "." : ", and the sizes of those that grow include an estimate of their growth since then."),
    account.partial && "The census stopped at a limit, so each owner may hold more than is shown.",
  ].filter(Boolean).join(" ");
}

function showOwners() {
  const point = pickedPoints().at(-1), [first] = report.findings.filter((finding) => !finding.restarted);
  const accounts = point ? censusesAt(point).flatMap(accountsOf) : [
    ...report.ledger.map((account) => ({ ...account, onGpu: account.device !== undefined })),
    ...report.last_censuses.flatMap(accountsOf),
  ];
  byId("owners").hidden = !accounts.length;
  if (!accounts.length) return;
  const placeName = ({ onGpu, device }) => (!onGpu ? "host" : device === undefined ? "GPUs" : deviceName(device));
  const isOfFinding = (account) => account.pid === first?.pid && account.onGpu === (first.device !== undefined) &&
    (account.device ?? first.device) === first.device;
  const keyOf = (account) => `${account.pid} ${placeName(account)}`;
  const label = (account) => `${processName(account)}, ${placeName(account)}: ${formatSize(account.bytes)}`;
  showTabs(byId("owner-tabs"), accounts, accounts.find(isOfFinding) ?? accounts[0], keyOf, label, (account) => {
    const owners = account.owners.filter((owner) => owner.name).sort((a, b) => b.bytes - a.bytes);
    byId("owners-title").textContent = point ? `Variables that kept it at ${clockAt(point.t)}`
      : account.isPast ? "Variables that kept it before the process ended" : "Variables that keep it";
    replace(byId("owner-view"), html("p", { class: "quiet" }, describeAccount(account)), ownerMap(account),
      owners.length && ownerTable("owners", owners));
  });
}
