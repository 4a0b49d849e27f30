/*
 * Gives each node one parent, so that each byte has one owner. If several paths lead to a node, the
 * choice prefers the user's own variables, then the most trusted edge, then the shortest path.
 */
#pragma once

#include "census/graph.h"
#include "census/target_process.h"

/* Special values in `parents`. */
#define PARENT_NONE UINT32_MAX          /* only in a partial graph */
#define PARENT_ROOT (UINT32_MAX - 1)    /* a namespace, a module, globals or a stack */
#define PARENT_UNKNOWN (UINT32_MAX - 2) /* in use, but we saw nothing that points to it */
#define PARENT_GARBAGE (UINT32_MAX - 3) /* in a cycle that only the collector can free */

struct tree {
	u32 *parents;
	GArray *order;   /* u32: each node after its parent */
	double *weights; /* the bytes of a node and of all below it, on the host and on GPUs */
};

/* Builds the tree. Its `weights` are NULL until tree_weigh() is called. */
struct tree census_span(struct census_subject *subject, struct graph *graph);
void tree_weigh(struct tree *tree, const struct graph *graph);
void tree_clear(struct tree *tree);

static inline bool tree_is_node(u32 parent)
{
	return parent < PARENT_GARBAGE;
}

/* Whether `node` is below `above`, by at most `steps`. */
bool tree_is_below(const struct tree *tree, u32 node, u32 above, u32 steps);
