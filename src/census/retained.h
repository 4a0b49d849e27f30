/* Computes retained sizes: the bytes that would be freed if a reference were removed. */
#pragma once

#include "census/owner_tree.h"

/*
 * Each cut (a removed reference) gets one bit of a u64. The remaining bit marks the nodes that are
 * reachable with no cut.
 */
#define MAX_CUTS 63

struct cut {
	u32 from;
	u32 to; /* one reference to this node is removed; NO_NODE removes all of `from`'s */
	const GArray
		*more_targets; /* u32: further nodes that lose their parent's reference; or NULL */
	s64 host_bytes, device_bytes;
};

/* Fills in the bytes freed by each of at most MAX_CUTS cuts, as if it were the only cut. */
void census_try_cuts(const struct graph *graph, const struct tree *tree, struct cut *cuts,
		     u32 count);
