/*
 * A source that is too busy to follow all the time is followed in *windows*. A window records new
 * blocks for a while, and then only watches frees. What is still live at its end has *survived*.
 */
#pragma once

#include "tracker/process.h"

/* What survived the windows that are kept. */
struct window_result {
	double bytes_per_s, blocks;
};

/* `recorded_ns` is 0 for what was live when the source was given up. */
void windows_keep_survivors(struct source_tracker *source, struct allocations *allocations,
			    enum pool pool, u64 recorded_ns, u64 now_ns);
/* Takes on the source's new state. */
void windows_follow(struct source_tracker *source, struct allocations *allocations,
		    const struct source_fact *change, u64 time_ns);
/* Keeps only that many of the latest. */
void windows_forget(struct source_tracker *source, struct allocations *allocations, u32 keep);
/* How much of the job's time the windows that are kept recorded, or 0. */
double windows_recorded_s(const struct source_tracker *source);
struct window_result windows_recorded(const struct source_tracker *source);
/* Appends some of the blocks that survived them, as struct live_block. */
void windows_list_blocks(const struct source_tracker *source, GArray *blocks);
