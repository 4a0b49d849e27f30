/* Finds the pages that forked processes have copied on write. */
#include "diagnose/causes.h"

void find_copies(const struct groups *groups, struct subject *subject, GArray *causes)
{
	const struct copiers *family = &subject->family;
	double bytes = history_high_since(&family->copied, groups->now_s - RECENT_S, 0);

	if (bytes < MAX(LEAST_COPIED_BYTES, subject->process.rss_bytes / NOTABLE_PARTS) ||
	    groups->now_s - subject->first_seen_s < SETTLED_S)
		return;

	double from_s = groups->now_s - RECENT_S,
	       bytes_per_s = history_rate(&family->copied, from_s);

	/* Workers that are replaced copy the same pages again, which is not growth. */
	if (bytes_per_s * RECENT_S < LEAST_RISE_BYTES ||
	    history_fall_since(&family->copied, from_s) >= bytes / MAJORITY_PARTS)
		bytes_per_s = 0;

	/*
	 * Page scans of many forked processes come seconds apart, so at first no rate may be known.
	 */
	if (bytes_per_s == 0 && groups->now_s - subject->first_seen_s < FIRST_VERDICT_S &&
	    !subject->process.exited)
		return;
	struct cause cause = {
		.kind = FINDING_COPY_ON_WRITE,
		.layer = LAYER_PAGES,
		.memory = MEMORY_COPY_ON_WRITE,
		.subject = subject,
		.pid = groups_subject(groups, family->pid) ? family->pid : subject->process.pid,
		.device = UNKNOWN,
		.stack = family->stack,
		.bytes = bytes,
		.bytes_per_s = bytes_per_s,
		.resident_bytes_per_s = bytes_per_s,
		.since_s = history_start_s(&family->copied),
		.other_processes = MAX(family->workers, 1) - 1,
	};

	g_array_append_val(causes, cause);
}
