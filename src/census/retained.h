/* Computes retained sizes: the bytes that would be freed if a reference were removed. */
#pragma once

#include "census/owner_tree.h"

/* One of the 64 bits belongs to no cut, and so shows which nodes are reachable at all. */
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
