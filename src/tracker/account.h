/* The account of host memory. `all` is every process in the books; `baseline` what was there at
 * attach. */
#pragma once

#include "tracker/process.h"

void account_unsettle(const struct tracked_process *process, u64 now_ns);
/* Once `exited_ns` is set. */
void account_leave(const GPtrArray *all, struct tracked_process *process);
void account_note_scan(struct tracked_process *process, const struct process_scan *scan,
		       struct page_tally tally);
/* For the members of one family whose scans have just been noted, eldest first. */
void account_count(struct sums *baseline, const GPtrArray *scanned, u64 now_ns);
/* Call it once the events from during the last scans are in: they say who was at rest. */
void account_correct(struct sums *baseline, const GPtrArray *all);
struct account account_describe(const struct tracker_options *options, const struct sums *baseline,
				const GPtrArray *all, bool with_exited);
