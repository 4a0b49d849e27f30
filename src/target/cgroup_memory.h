/* How full a memory cgroup is. */
#pragma once

#include "model/snapshot.h"
#include "target/cgroup_mounts.h"

/* Remembers what was read during one round, since cgroups share their ancestors. */
GHashTable *cgroup_memory_open(void);
/* Starts the next round, and forgets the cgroups that the last one did not read. */
void cgroup_memory_next_round(GHashTable *round);

/* Fills in the sizes of the cgroup at `cgroup->path`. */
void cgroup_memory_read(const struct hierarchy *hierarchy, GHashTable *round,
			struct cgroup *cgroup);
