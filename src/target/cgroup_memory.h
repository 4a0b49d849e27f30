/* How full a memory cgroup is. */
#pragma once

#include "model/snapshot.h"
#include "target/cgroup_mounts.h"

/* Remembers what was read during one round, since cgroups share their ancestors. */
GHashTable *cgroup_memory_round(void);

/* Fills the usage, unreclaimable bytes, limit and headroom of the cgroup at `cgroup->path`. */
void cgroup_memory_read(const struct hierarchy *hierarchy, GHashTable *round,
			struct cgroup *cgroup);
