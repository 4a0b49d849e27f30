/*
 * A type of event (a *source*) that is too frequent to trace continuously is traced in brief
 * periods called *windows*. A window records new blocks for a while, and then only watches for
 * frees. The blocks that are still live at its end are its *survivors*.
 */
#pragma once

#include "tracker/process.h"

/* The rate and the number of blocks that outlived the recent brief tracing periods (windows). */
struct window_result {
	double bytes_per_s, blocks;
};

/*
 * Saves the pool's live blocks as the result of a brief tracing period that ends now. `recorded_ns`
 * is 0 for the blocks that were live when continuous tracing stopped. `requests_per_s` is as in
 * struct source_fact.
 */
void windows_keep_survivors(struct source_tracker *source, struct allocations *allocations,
			    enum pool pool, u64 recorded_ns, double requests_per_s, u64 now_ns);
/*
 * Updates the state of one type of event after its probes, or a brief tracing period, started or
 * stopped.
 */
void windows_follow(struct source_tracker *source, struct allocations *allocations,
		    const struct source_fact *change, u64 time_ns);
/* Drops the results of all but the latest `keep` brief tracing periods (windows). */
void windows_forget(struct source_tracker *source, struct allocations *allocations, u32 keep);
/*
 * For how many seconds of the job's time the recent tracing periods recorded new blocks; or 0. A
 * period that was timed by counting allocations is converted at the job's present rate of them.
 */
double windows_recorded_s(const struct source_tracker *source);
struct window_result windows_recorded(const struct source_tracker *source);
/* Appends a sample of the blocks that outlived the kept tracing windows, as struct live_block. */
void windows_list_blocks(const struct source_tracker *source, GArray *blocks);
