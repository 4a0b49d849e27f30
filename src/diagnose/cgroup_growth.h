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
 * Appends these causes to those of the processes, and sets the sample's `wants_sightings` if forks
 * or tmpfs writes should be sampled. Returns whether any such memory has begun to rise, too
 * recently for a verdict.
 */
bool unowned_find(const struct unowned *unowned, const struct groups *groups,
		  struct snapshot *sample, GArray *causes);
