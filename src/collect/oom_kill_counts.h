/* Detects OOM kills without probes: a cgroup's kill count rises while one of its processes dies. */
#pragma once

#include "collect/watched_set.h"

struct kill_counts {
	s64 on_machine;
	GHashTable *by_cgroup; /* from a path to its count; NULL before the first reading */
};

void kill_counts_clear(struct kill_counts *counts);
/* Tells the tracker of each new OOM kill. Call it before exited processes are retired. */
void kill_counts_update(struct kill_counts *counts, struct members *members, u64 now_ns);
