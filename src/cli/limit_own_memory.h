/* Releases our own memory as the job's usage rises, and reloads the probes once there is room. */
#pragma once

#include "census/background.h"
#include "collect/collector.h"
#include "target/tool_memory_usage.h"

struct memory_guard {
	struct own_memory *own;
	u64 trimmed_ns, reload_due_ns;
	s64 peak_bytes; /* our own memory use when the probes were unloaded */
};

/*
 * Call it whenever quota_read() is due. `census` may be NULL. It fails, and logs why, if the watch
 * must end because it uses more memory than the job can spare even without probes.
 */
int memory_guard_step(struct memory_guard *guard, struct collector *collector,
		      struct live_census *census);
