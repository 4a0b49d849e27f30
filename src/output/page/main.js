
function subject() {
  const { processes, cgroups, omitted } = report;
  const count = processes.length + (omitted.processes ?? 0);
  if (report.merged_count)
    return `${report.ranks.length ? counted(report.ranks.length, "rank") : counted(count, "process", "processes")} in ${counted(report.merged_count, "recording")}`;
  if (report.by_container && cgroups.length === 1) return cgroups[0].name ?? cgroups[0].path;
  if (report.by_container || !count)
    return `${counted(count, "process", "processes")} in ${counted(cgroups.length + (omitted.cgroups ?? 0), "cgroup")}`;
  return processName(processes[0]) + (count > 1 ? ` and ${counted(count - 1, "other process", "other processes")}` : "");
}

function showHeader() {
  const time = formatTime(report.time_ms);
  document.title = `${subject()} · memleak-gpu`;
  byId("subject").textContent = subject();
  byId("summary").textContent = report.is_census ? `${time} · a census` : [
    time, `watched for ${formatDuration(report.elapsed_s)}`, report.refresh_s && (report.has_ended ? "ended" : "live"),
    report.no_probes ? "no probes" : `${report.mode} tracking · ~${report.overhead_pct?.toFixed(1)}% slowdown`,
    report.lost_events && `${counted(report.lost_events, "event")} lost`,
  ].filter(Boolean).join(" · ");
}

function showNotes() {
  const notes = [
    ...report.notes.map((note) => !note.leads && note.text),
    !report.is_census && `${counted(report.lost_events, "event")} lost. ${formatCount(report.truncated_stacks)} of ` +
      `${counted(report.unwound_stacks, "stack")} could not be followed to the end.`,
    ...Object.entries(report.omitted).map(([what, count]) =>
      `${formatCount(count)} more ${what.replace("_", " ")} are left out of this page; --json has them.`),
    report.committed !== undefined && `Committed address space is ${formatSize(report.committed)}.`,
    `${report.is_census ? "" : "Only memory allocated since attach has a stack. "}Made by memleak-gpu ${report.version}.`,
  ];
  const warnings = [
    kept.restartedMs && `memleak-gpu was started again at ${formatClock(kept.restartedMs)}, so the history begins then.`,
    ...report.notes.map((note) => note.leads && `Note: ${note.text}.`),
  ];
  replace(byId("warnings"), warnings.map((text) => text && html("p", {}, text)));
  replace(byId("note-list"), notes.map((note) => note && html("li", {}, note)));
}

function followTheme() {
  const classes = document.documentElement.classList, dark = matchMedia("(prefers-color-scheme: dark)");
  const apply = () => classes.toggle("dark", kept.dark ?? dark.matches);
  apply();
  dark.addEventListener("change", apply);
  byId("theme").addEventListener("click", () => apply((kept.dark = !classes.contains("dark"))));
}

// What had the focus gets it back, by its key, and each table is scrolled as it was.
function showPage() {
  const focusKey = document.activeElement?.dataset.key, tables = () => document.querySelectorAll("[data-table]");
  for (const table of tables()) kept.scrolls[table.dataset.table] = table.scrollLeft;
  showHeader();
  showOwners();
  showContainers();
  showRanks();
  showGpuAccounts();
  showProcesses();
  showNotes();
  showChanges();
  for (const id of ["findings", "timeline", "stacks", "processes"]) byId(id).hidden = report.is_census;
  // A report of several machines has the history of its ranks, and none of its lines.
  byId("timeline").hidden ||= !!report.comparison || !!report.merged_count;
  if (!report.is_census) {
    showFindings();
    showStacks();
  }
  if (!byId("timeline").hidden) showTimeline();
  for (const table of tables()) table.scrollLeft = kept.scrolls[table.dataset.table] ?? 0;
  if (focusKey) [...document.querySelectorAll("[data-key]")].find((node) => node.dataset.key === focusKey)?.focus({ preventScroll: true });
}

if (report.refresh_s) keepUpToDate();
if (report.comparison) byId("findings").before(byId("changes"));
followTheme();
answerFlameTools();
showPage();
addEventListener("resize", () => (showRanks(), byId("timeline").hidden || showTimeline()));
