/* Without probes, a kill is known by its cgroup's count of them rising as a process dies. */
#pragma once

#include "collect/watched_set.h"

struct kill_counts {
	s64 on_machine;
	GHashTable *by_cgroup; /* from a path to its count; NULL before the first reading */
};

void kill_counts_clear(struct kill_counts *counts);
/* Tells the books of each new kill. Call it before the processes that have gone are retired. */
void kill_counts_update(struct kill_counts *counts, struct members *members, u64 now_ns);
