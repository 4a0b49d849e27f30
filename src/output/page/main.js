
function subject() {
  const { processes, cgroups, omitted } = report;
  const count = processes.length + (omitted.processes ?? 0);
  if (report.by_container && cgroups.length === 1) return cgroups[0].name ?? cgroups[0].path;
  if (report.by_container || !count)
    return `${counted(count, "process", "processes")} in ${counted(cgroups.length + (omitted.cgroups ?? 0), "cgroup")}`;
  return processName(processes[0]) + (count > 1 ? ` and ${counted(count - 1, "other process", "other processes")}` : "");
}

function showHeader() {
  const time = new Date(report.time_ms).toJSON()?.replace("T", " ").replace(/\..*/, " UTC");
  document.title = `${subject()} · memleak-gpu`;
  byId("subject").textContent = subject();
  byId("summary").textContent = report.is_census ? `${time} · a census` : [
    time, `watched for ${formatDuration(report.elapsed_s)}`, `${report.mode} tracking`,
    `~${report.overhead_pct?.toFixed(1)}% slowdown`, report.lost_events && `${counted(report.lost_events, "event")} lost`,
  ].filter(Boolean).join(" · ");
}

function showNotes() {
  const notes = [
    ...report.notes.map((note) => note.text),
    !report.is_census && `${counted(report.lost_events, "event")} lost. ${formatCount(report.truncated_stacks)} of ` +
      `${counted(report.unwound_stacks, "stack")} could not be followed to the end.`,
    ...Object.entries(report.omitted).map(([what, count]) =>
      `${formatCount(count)} more ${what.replace("_", " ")} are left out of this page; --json has them.`),
    report.committed !== undefined && `Committed address space is ${formatSize(report.committed)}.`,
    `${report.is_census ? "" : "Only memory allocated since attach has a stack. "}Made by memleak-gpu ${report.version}.`,
  ];
  byId("notes").append(html("ul", {}, notes.map((note) => note && html("li", {}, note))));
}

function followTheme() {
  const classes = document.documentElement.classList, dark = matchMedia("(prefers-color-scheme: dark)");
  classes.toggle("dark", dark.matches);
  dark.addEventListener("change", () => classes.toggle("dark", dark.matches));
  byId("theme").addEventListener("click", () => classes.toggle("dark"));
}

followTheme();
showHeader();
showOwners();
showContainers();
showGpuAccounts();
showProcesses();
showNotes();
for (const id of ["findings", "timeline", "stacks", "processes"]) byId(id).hidden = report.is_census;
if (!report.is_census) {
  showFindings();
  showStacks();
  showTimeline();
}
