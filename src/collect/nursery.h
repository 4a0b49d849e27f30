/*
 * Children whose tree is in debt wait here, at no cost to them or to us, until they have earned
 * their probes by living or by growing. Most end first.
 */
#pragma once

#include "probe/tree_budget.h"

struct newborn {
	pid_t pid;
	pid_t parent_pid;         /* of the process that it is a copy of; 0 after an exec */
	u64 born_ns;              /* of its fork */
	s64 inherited_bytes;      /* what its parent had, while it is a copy */
	struct tree_budget *tree; /* a reference */
};

struct nursery {
	GQueue waiting; /* struct newborn, the eldest first */
	GHashTable *by_pid;
	u64 unprobed_count; /* of those that ended here */
};

void nursery_open(struct nursery *nursery);
void nursery_close(struct nursery *nursery);

/* Takes a reference of its own to the tree. */
void nursery_add(struct nursery *nursery, struct newborn child);
/* NULL if absent. */
struct newborn *nursery_find(const struct nursery *nursery, pid_t pid);
void nursery_remove(struct nursery *nursery, struct newborn *child);
bool newborn_has_earned_probes(const struct newborn *child, u64 now_ns);
