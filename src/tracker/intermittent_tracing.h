/*
 * An event source that is too busy to trace continuously is traced in *windows*. A window records
 * new blocks for a while, and then only watches for frees. The blocks that are still live at its
 * end are its *survivors*.
 */
#pragma once

#include "tracker/process.h"

/* The blocks that were still live at the end of the tracing windows that are kept. */
struct window_result {
	double bytes_per_s, blocks;
};

/*
 * Saves the pool's live blocks as the survivors of a window. `recorded_ns` is 0 for the blocks that
 * were live when continuous tracing stopped.
 */
void windows_keep_survivors(struct source_tracker *source, struct allocations *allocations,
			    enum pool pool, u64 recorded_ns, u64 now_ns);
/* Updates an event source's state after its probes or a tracing window started or stopped. */
void windows_follow(struct source_tracker *source, struct allocations *allocations,
		    const struct source_fact *change, u64 time_ns);
/* Drops all but the latest `keep` tracing windows. */
void windows_forget(struct source_tracker *source, struct allocations *allocations, u32 keep);
/* The seconds of the job's time that the kept windows recorded, or 0. */
double windows_recorded_s(const struct source_tracker *source);
struct window_result windows_recorded(const struct source_tracker *source);
/* Appends a sample of the blocks that outlived the kept tracing windows, as struct live_block. */
void windows_list_blocks(const struct source_tracker *source, GArray *blocks);
