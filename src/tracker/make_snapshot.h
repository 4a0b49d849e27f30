/* Makes a snapshot from the tracker, without changing the tracker. */
#pragma once

#include "tracker/tracker.h"

struct tracker_query {
	u64 now_ns;
	/*
	 * --older; 0 leaves each row's `young_bytes` at zero, which saves a pass over the blocks.
	 */
	u64 older_ns;
	bool with_blocks; /* list the largest blocks that are old enough */
	bool is_last;     /* show the processes that have just ended, if no other is left */
};

/* Every captured stack that allocations_list_unnamed() lists must be symbolised first. */
struct snapshot *tracker_snapshot(const struct tracker *tracker, const struct tracker_query *query);
