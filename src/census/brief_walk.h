/*
 * A framework such as PyTorch has over a million objects of its own, which are most of a census's
 * work and seldom what the user looks for. A *brief* census reads only what the user's variables
 * and the running frames lead to.
 */
#pragma once

#include "census/walk_private.h"

/* Makes the walk leave libraries' classes and native structures unread for now. Call once it has
 * the namespaces. */
void brief_walk_begin(struct graph_walk *walk);
/* These two say whether to leave a node unread for now. */
bool brief_walk_skips_object(const struct graph_walk *walk, const struct python_object *object);
bool brief_walk_skips_block(struct graph_walk *walk, const struct node *node);
/* Sets `is_far` for what the current node leads to. The nodes from `first` on are new. */
void brief_walk_pass_on(const struct graph_walk *walk, u32 first);
/*
 * Call once the user's objects have been read. Sets `graph->is_brief` if the walk can leave out the
 * rest. Otherwise no more objects are skipped.
 */
void brief_walk_decide(struct graph_walk *walk);
/* Call at the end of the walk. Marks the nodes of a brief census that may be kept elsewhere. */
void brief_walk_end(struct graph_walk *walk);
