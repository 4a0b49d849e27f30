/*
 * Samples long containers. Each is first read at a *stride*: one item in every N. The rest is read
 * later if time and memory allow, and is estimated otherwise. docs/census.md has the method.
 */
#pragma once

#include "census/walk_private.h"

/* Reading this many more objects takes about two seconds, and 120 MiB of our memory. */
#define AFFORDABLE_NODES (3 << 19)

/* Chooses how to sample the current node, a container of `length` items: one item in how many. */
struct python_stride sampling_choose_stride(struct graph_walk *walk,
					    const struct python_object *container, u64 length);
/*
 * Whether to read the current node. Without a limit, sampled items that refer to each other would
 * lead to every item.
 */
bool sampling_admits_node(struct graph_walk *walk);
/*
 * Sets `scale_bits` (how many objects a node represents) for the nodes from index `first` on, which
 * were found through the current node.
 */
void sampling_pass_on(struct graph_walk *walk, u32 first);
/* Whether words in native blocks may still lead to new nodes. */
bool sampling_admits_guesses(const struct graph_walk *walk);
/* If the items that were left out are few enough, marks their containers as unread and returns
 * true. */
bool sampling_end_if_affordable(struct graph_walk *walk);
