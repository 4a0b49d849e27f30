/* Growth that belongs to no one process: children, and files in tmpfs. */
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

/* Adds a reading of a counter to its trend, unless it is UNKNOWN. */
void counter_add(struct trend *trend, double now_s, s64 bytes);
/* In bytes per second; 0 unless it would come to enough for a verdict. */
double counter_early_rate(const struct trend *trend);
/* A cause with the size and the rate of a counter's rise. */
struct cause counter_cause(const struct trend *trend, struct subject *subject, enum cause_kind why);
/*
 * The resident growth of a cgroup's causes in bytes per second, in one kind of memory, or in all
 * for MEMORY_KIND_COUNT.
 */
double causes_resident_rate(const GArray *causes, const char *cgroup, enum memory_kind memory);
