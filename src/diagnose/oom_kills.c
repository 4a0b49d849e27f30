/* The oom_kill finding: what ran out, who held it, and what to do. */
#include "diagnose/oom_kills.h"

#include "base/text.h"

static void word_kill(const struct incident *incident, struct finding *finding,
		      struct snapshot *snapshot)
{
	const char *own_part =
		incident->own_bytes > 0
			? snapshot_printf(snapshot,
					  ", while memleak-gpu itself held %s under the same limit",
					  format_size(incident->own_bytes).text)
			: "";

	finding->message = snapshot_printf(snapshot, "The kernel killed %s (pid %d) because memory ran out%s.",
				incident->name ?: incident->comm ?: "", finding->pid, own_part);
	if (incident->was_on_standby && !finding->stack) {
		finding->advice = "Its memory was level until just before the kill, so --standby "
				  "had no probes on it. Check what else grew under the same limit, "
				  "or watch it without --standby.";
		return;
	}
	if (!finding->top_row_count) {
		finding->advice =
			"It had not grown since attach. Check what else grew under the same limit.";
		return;
	}
	const struct row *named = finding->top_rows;

	while (named->stack != finding->stack &&
	       named + 1 < finding->top_rows + finding->top_row_count)
		named++;
	finding->evidence = snapshot_printf(
		snapshot, "It had gained %s since attach when it died, %s of that from this stack.",
		format_size(finding->bytes).text, format_size(named->bytes).text);
	finding->advice =
		"Release what this line keeps, or raise the limit if the job needs that much.";
}

void findings_from_incidents(struct snapshot *snapshot)
{
	array_for_each(const struct incident, incident, snapshot->incidents) {
		struct finding finding = incident->finding;

		if (finding.kind != FINDING_OOM_KILL)
			continue;
		word_kill(incident, &finding, snapshot);
		finding.bound_bytes = UNKNOWN;
		g_array_append_val(snapshot->findings, finding);
	}
}
