/* Reads a cgroup's memory use, limit and headroom. */
#pragma once

#include "model/snapshot.h"
#include "target/cgroup_mounts.h"

/* Returns a cache for one round of readings, so that shared ancestors are read only once. */
GHashTable *cgroup_memory_open(void);
/* Starts the next round, and forgets the cgroups that the last one did not read. */
void cgroup_memory_next_round(GHashTable *round);

/* Fills in the sizes of the cgroup at `cgroup->path`. */
void cgroup_memory_read(const struct hierarchy *hierarchy, GHashTable *round,
			struct cgroup *cgroup);
