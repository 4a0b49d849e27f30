/* Gives our memory back as the job's use rises, and takes it again once there is room. */
#pragma once

#include "census/background.h"
#include "collect/collector.h"
#include "target/own_memory.h"

struct memory_guard {
	struct own_memory *own;
	u64 trimmed_ns, reload_due_ns;
	s64 peak_bytes; /* what we held as the probes were unloaded */
};

/*
 * Call it whenever quota_read() is due. `census` may be NULL. It fails, and logs why, if the
 * watch must end because even counters alone take more than the job can spare.
 */
int memory_guard_step(struct memory_guard *guard, struct collector *collector,
		      struct live_census *census);
