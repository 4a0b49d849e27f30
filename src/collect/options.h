/* What the user asked to have watched, and how closely. */
#pragma once

#include "target/selector.h"

struct collector_options {
	struct target_options target;
	u32 layers;
	double max_overhead_pct; /* 0 for no limit and no sampling */
	u64 min_size_bytes, max_size_bytes;
	u32 sample_rate;
	u32 max_blocks; /* 0 for the default */
	const char *object, *symbols_prefix;
	bool trace;
	const GPtrArray *command_files; /* for a command: see program_files() */
};
