/* Keeps our own memory bounded, however many different stacks the target has. */
#pragma once

#include "collect/watched_set.h"

/* New stacks are merged once the stacks that hold memory exceed this count or this size. */
#define MAX_HELD_STACKS 50000
#define MAX_HELD_STACK_BYTES (24 * MIB)
/* A merged stack keeps this many of its innermost frames, and its innermost line of user Python. */
#define MERGED_DEPTH 8

/* Call it between events. `due_ns` is 0 at first. */
void stack_eviction_run(const struct members *members, u64 *due_ns);
