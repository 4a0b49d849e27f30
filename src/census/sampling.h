/*
 * A long container is first read at a *stride*: one item of every so many. The rest is read later
 * if that is affordable, and is estimated otherwise. docs/census.md has the method.
 */
#pragma once

#include "census/walk_private.h"

/* So many more objects take about two seconds to read, and 120 MiB of our memory. */
#define AFFORDABLE_NODES (3 << 19)

/* Chooses the stride of the current node, which has that many items. */
struct python_stride sampling_choose_stride(struct graph_walk *walk,
					    const struct python_object *container, u64 length);
/* Whether the current node is to be read. Items that refer to each other would lead to all. */
bool sampling_admits_node(struct graph_walk *walk);
/* Tells the nodes from `first` on, which the current one has led to, what they stand for. */
void sampling_pass_on(struct graph_walk *walk, u32 first);
/* Whether words in native blocks may still lead to new nodes. */
bool sampling_admits_guesses(const struct graph_walk *walk);
/* If the items that were left out are few enough, marks their containers as unread and returns
 * true. */
bool sampling_end_if_affordable(struct graph_walk *walk);
