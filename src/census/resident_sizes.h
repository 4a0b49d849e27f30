/* Replaces each node's size with its resident bytes, counting no byte in two nodes. */
#pragma once

#include "census/graph.h"
#include "census/target_process.h"

/* The part of a large buffer that is not resident. */
struct untouched_part {
	u32 node;
	s64 bytes;
};

/*
 * Tracks which resident bytes have been counted. Buffers and objects that are not heap blocks may
 * lie inside a block, or inside each other, so they are counted first.
 */
struct scales {
	const struct resident_map *resident;
	GArray *taken; /* struct address_range: the ranges counted so far, sorted and disjoint */
	GArray *untouched; /* struct untouched_part */
};

struct scales census_weigh(const struct census_subject *subject, struct graph *graph);
void scales_clear(struct scales *scales);
/* Returns the resident bytes of a range, excluding those in `taken`. */
s64 scales_bytes(const struct scales *scales, u64 start, u64 end);
