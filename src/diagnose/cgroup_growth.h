/* Growth that belongs to no one process: children, files in tmpfs, and the kernel's own memory. */
#pragma once

#include "diagnose/causes.h"

struct unowned {
	GHashTable *cgroups; /* by path */
	u64 sample;
};

void unowned_init(struct unowned *unowned);
void unowned_clear(struct unowned *unowned);
void unowned_observe(struct unowned *unowned, const struct snapshot *sample);

/*
 * Adds its causes to those of the processes, and says in the sample whether it wants sightings.
 * Returns whether any of it has begun to rise, too lately for a verdict.
 */
bool unowned_find(const struct unowned *unowned, const struct groups *groups,
		  struct snapshot *sample, GArray *causes);
