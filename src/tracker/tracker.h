/*
 * The tracker applies facts (struct fact) to its record of each process's memory, and produces
 * snapshots. Nothing in this folder does I/O or reads a clock, so the same facts always give the
 * same snapshots.
 */
#pragma once

#include "tracker/host_memory_totals.h"

struct tracker {
	struct tracker_options options;
	GPtrArray *processes; /* in order of arrival; some have just exited */
	GHashTable *by_serial;
	struct tracked_process *last_found;
	u64 start_ns;
	struct sums baseline; /* the memory that existed at attach */
	GArray *incidents;    /* struct kept_incident (see oom_history.c), oldest first */
};

struct tracker *tracker_open(const struct tracker_options *options);
void tracker_close(struct tracker *tracker);

static inline void tracker_set_no_probes(struct tracker *tracker, bool has_no_probes)
{
	tracker->options.has_no_probes = has_no_probes;
}

/* A fact about a process that is not in the tracker is ignored. */
void tracker_apply(struct tracker *tracker, const struct fact *fact);
/* Marks the captured stacks that the tracker needs, and frees the per-stack sums that are empty. */
void tracker_evict_stacks(struct tracker *tracker);

/* Returns NULL if the process has not been added, or has been removed. */
const struct tracked_process *tracker_process(const struct tracker *tracker, u32 serial);
u32 tracker_live_count(const struct tracker *tracker);
/*
 * Returns a time. Processes that exited before it will be in no later snapshot, and may be removed.
 */
u64 tracker_expiry_ns(const struct tracker *tracker, u64 now_ns);

static inline double tracker_elapsed_s(const struct tracker *tracker, u64 now_ns)
{
	return (double)(MAX(now_ns, tracker->start_ns) - tracker->start_ns) / NS_PER_S;
}
