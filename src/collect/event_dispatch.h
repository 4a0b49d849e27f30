/* Routes each event from the kernel to the code that handles it. */
#pragma once

#include "collect/blocks.h"
#include "collect/fork_and_tmpfs_write_stacks.h"
#include "collect/kernel_memory_tracing.h"
#include "collect/page_scan_schedule.h"

struct dispatch {
	struct members members;
	struct scans scans;
	struct sightings sightings;
	struct kernel_layer kernel_layer;
	struct block_limit block_limit;
	u64 stack_eviction_due_ns;
};

/*
 * Handles every event sent before this call, then does the follow-up work, such as loading newly
 * mapped code.
 */
void dispatch_events(struct dispatch *dispatch);
