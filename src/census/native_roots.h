/* The memory outside the heap's blocks in which native code can keep pointers to them. */
#pragma once

#include "census/walk_private.h"

/*
 * Adds a node for each binary's globals and each thread's stack. With `seeks_lost_blocks`, it also
 * adds the anonymous memory of unknown use, or sets `has_unread` if there is too much of it.
 */
void add_native_roots(struct graph_walk *walk, bool seeks_lost_blocks);
