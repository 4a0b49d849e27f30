/* What the user asked to have watched, and how closely. */
#pragma once

#include "probe/budget.h"
#include "target/selector.h"

enum probe_use {
	PROBES_NEEDED,
	PROBES_IF_POSSIBLE,
	PROBES_UNWANTED,
};

enum segment_listing {
	SEGMENTS_NONE,
	SEGMENTS_CURRENT, /* only if they agree with the totals of the same report */
	SEGMENTS_LATEST,
};

struct collector_options {
	struct target_options target;
	u32 layers;
	bool names_kernel_layer;     /* if not, that layer is on only while kernel memory grows */
	struct overhead_limit limit; /* all zeros for no limit and no sampling */
	bool stands_by;
	enum probe_use probes;
	u64 min_size_bytes, max_size_bytes;
	u32 sample_rate;
	u32 max_blocks; /* 0 for the default */
	const char *object, *symbols_prefix;
	bool trace;
	const GPtrArray *command_files; /* for a command: see program_files() */
};
