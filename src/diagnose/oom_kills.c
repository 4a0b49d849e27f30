/* The oom_kill finding: what ran out, who held it, and what to do. */
#include "diagnose/oom_kills.h"

#include "base/text.h"
#include "diagnose/holders.h"

static void word_kill(const struct incident *incident, struct finding *finding,
		      struct snapshot *snapshot)
{
	finding->message =
		snapshot_printf(snapshot, "the kernel killed %s (pid %d) for want of memory",
				incident->name ?: incident->comm ?: "", finding->pid);
	if (incident->own_bytes > 0)
		finding->message = snapshot_printf(
			snapshot, "%s, while memleak-gpu itself held %s under the same limit",
			finding->message, format_size(incident->own_bytes).text);
	if (incident->was_on_standby && !finding->stack) {
		finding->advice =
			"it was on standby, so its memory was level until just before the kill: "
			"check what else grew under the same limit, or watch it without --standby";
		return;
	}
	if (!finding->top_row_count) {
		finding->advice =
			"it had not grown since attach: check what else grew under the same limit";
		return;
	}
	const struct row *named = finding->top_rows;

	while (named->stack != finding->stack &&
	       named + 1 < finding->top_rows + finding->top_row_count)
		named++;
	finding->evidence = snapshot_printf(
		snapshot, "it had gained %s since attach when it died, %s of that from this stack",
		format_size(finding->bytes).text, format_size(named->bytes).text);
	finding->advice =
		"release what this line keeps, or raise the limit if the job needs that much";
}

void findings_from_incidents(struct snapshot *snapshot)
{
	array_for_each(const struct incident, incident, snapshot->incidents) {
		struct finding finding = incident->finding;

		if (finding.kind != FINDING_OOM_KILL)
			continue;
		word_kill(incident, &finding, snapshot);
		finding.bound_bytes = UNKNOWN;
		incident_match_holder(snapshot, &finding);
		g_array_append_val(snapshot->findings, finding);
	}
}
