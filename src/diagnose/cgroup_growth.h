/*
 * Finds growth that belongs to no single process: more and more child processes, and tmpfs files.
 */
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
 * Appends a cause to `causes` for each growth of child processes or tmpfs files. Sets
 * `sample->wants_sightings` if forks or tmpfs writes should be traced. Returns whether such memory
 * has begun to rise, too recently for a verdict.
 */
bool unowned_find(const struct unowned *unowned, const struct groups *groups,
		  struct snapshot *sample, GArray *causes);

/* Adds a reading of a counter to its trend, unless it is UNKNOWN. */
void counter_add(struct trend *trend, double now_s, s64 bytes);
/*
 * A counter's recent growth in bytes per second. It is 0 unless that rate would add at least
 * LEAST_TOTAL_RISE_BYTES in FIRST_VERDICT_S seconds.
 */
double counter_early_rate(const struct trend *trend);
/* Returns a cause with the size and the rate of a counter's growth. */
struct cause counter_cause(const struct trend *trend, struct subject *subject, enum cause_kind why);
/*
 * The resident growth of a cgroup's causes in bytes per second, in one kind of memory, or in all
 * for MEMORY_KIND_COUNT.
 */
double causes_resident_rate(const GArray *causes, const char *cgroup, enum memory_kind memory);
