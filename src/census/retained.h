/* What would be freed if a reference went away: all that no other path leads to. */
#pragma once

#include "census/owner_tree.h"

/* One bit of a word is never cut, and so tells which nodes are alive at all. */
#define MAX_CUTS 63

struct cut {
	u32 from;
	u32 to; /* one reference to this node goes; with NO_NODE, all that `from` has */
	const GArray
		*more_targets; /* u32, each of which loses its parent's reference too; or NULL */
	s64 host_bytes, device_bytes;
};

/* Fills in the bytes of at most MAX_CUTS, each as if it were the only one. */
void census_try_cuts(const struct graph *graph, const struct tree *tree, struct cut *cuts,
		     u32 count);
