/* Takes each event from the kernel to the part that it is for. */
#pragma once

#include "collect/blocks.h"
#include "collect/fork_tmpfs_samples.h"
#include "collect/page_scan_schedule.h"

struct dispatch {
	struct members members;
	struct scans scans;
	struct sightings sightings;
	struct block_limit block_limit;
	u64 stack_eviction_due_ns;
};

/* Handles all that was sent before this call, and does the chores that come of it. */
void dispatch_events(struct dispatch *dispatch);
