/*
 * Children whose tree is in debt wait here, at no cost to them or to us, until they have earned
 * their probes by living or by growing. Most end first.
 */
#pragma once

#include "probe/process_tree_budget.h"

struct deferred_child {
	pid_t pid;
	pid_t parent_pid;         /* of the process that it is a copy of; 0 after an exec */
	u64 born_ns;              /* of its fork */
	s64 inherited_bytes;      /* what its parent had, while it is a copy */
	struct tree_budget *tree; /* a reference */
};

struct deferred_children {
	GQueue waiting; /* struct newborn, the eldest first */
	GHashTable *by_pid;
	u64 unprobed_count; /* of those that ended here */
};

void deferred_children_open(struct deferred_children *deferred_children);
void deferred_children_close(struct deferred_children *deferred_children);

/* Takes a reference of its own to the tree. */
void deferred_children_add(struct deferred_children *deferred_children,
			   struct deferred_child child);
/* NULL if absent. */
struct deferred_child *deferred_children_find(const struct deferred_children *deferred_children,
					      pid_t pid);
void deferred_children_remove(struct deferred_children *deferred_children,
			      struct deferred_child *child);
bool deferred_child_needs_probes(const struct deferred_child *child, u64 now_ns);
