/*
 * Joins allocation stacks to owners by address. The probes know the stack of each block that they
 * recorded, and a census knows the owner of each address.
 */
#pragma once

#include "census/owner_sums.h"

/* A container that is known to grow. It owns everything below it in the owner tree. */
struct named_node {
	const char *name;
	u32 node;
};

/*
 * Adds to `out->owner_lines` one entry for each of `blocks`, in order, which says who owns the
 * block. The entry has no stack if the census did not find the block. `containers` is an array of
 * fewer than 255 struct named_node.
 */
void census_join_blocks(const struct survey *survey, const GArray *containers, const GArray *blocks,
			struct snapshot *out);
/*
 * Sums `out->owner_lines` by owner and source line, and keeps each owner's largest lines. An owner
 * with none keeps the lines that it had in `earlier`, which may be NULL.
 */
void census_sum_lines(struct snapshot *out, const struct snapshot *earlier);
