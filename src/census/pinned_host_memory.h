/* The blocks of page-locked host memory that PyTorch keeps, in use or not. */
#pragma once

#include "census/graph.h"
#include "census/target_process.h"

struct pinned_block {
	struct address_range range;
	bool has_tensor; /* if false, the block is cached for reuse */
};

/* Returns a new array of struct pinned_block, sorted by address and without overlaps. */
GArray *census_find_pinned(const struct census_subject *subject, const struct graph *graph);
