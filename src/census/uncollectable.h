/* Cycles of Python objects that the garbage collector cannot see, and so never frees. */
#pragma once

#include "census/owner_tree.h"

/* Returns a node (u32) of each such cycle, among the nodes that have no parent yet. */
GArray *find_uncollectable_cycles(const struct graph *graph, const struct tree *tree);
