/* Turns the size of each node into the resident bytes that no other node has. */
#pragma once

#include "census/graph.h"
#include "census/target_process.h"

/* The part of a large buffer that is not resident. */
struct untouched_part {
	u32 node;
	s64 bytes;
};

/* Buffers and objects that are no blocks may lie in a block, or in each other. They come first. */
struct scales {
	const struct resident_map *resident;
	GArray *taken;     /* struct address_range: theirs, in order and apart */
	GArray *untouched; /* struct untouched_part */
};

struct scales census_weigh(const struct census_subject *subject, struct graph *graph);
void scales_clear(struct scales *scales);
/* The resident bytes of a range, less those that have been taken. */
s64 scales_bytes(const struct scales *scales, u64 start, u64 end);
