/*
 * New child processes are deferred while their process tree is over its slowdown budget. A deferred
 * child has no probes, and so no cost, until it has lived for 1 s or gained 32 MiB. Most exit
 * before that.
 */
#pragma once

#include "probe/process_tree_budget.h"

struct deferred_child {
	pid_t pid;
	pid_t parent_pid;         /* the process that it was forked from; 0 after an exec */
	u64 born_ns;              /* time of its fork */
	s64 inherited_bytes;      /* its parent's private RSS at the fork; 0 after an exec */
	struct tree_budget *tree; /* its process tree's budget; we hold a reference */
};

struct deferred_children {
	GQueue waiting; /* struct deferred_child, oldest first */
	GHashTable *by_pid;
	u64 unprobed_count; /* children that exited without ever being probed */
};

void deferred_children_open(struct deferred_children *deferred_children);
void deferred_children_close(struct deferred_children *deferred_children);

/* Takes its own reference to `child.tree`. */
void deferred_children_add(struct deferred_children *deferred_children,
			   struct deferred_child child);
/* Returns NULL if that pid is not a deferred child. */
struct deferred_child *deferred_children_find(const struct deferred_children *deferred_children,
					      pid_t pid);
void deferred_children_remove(struct deferred_children *deferred_children,
			      struct deferred_child *child);
bool deferred_child_needs_probes(const struct deferred_child *child, u64 now_ns);
