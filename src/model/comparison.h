/* What changed between two snapshots, which may come from different runs of a program. */
#pragma once

#include "model/filter_and_sort.h"

enum side {
	OLD,
	NEW,
	SIDE_COUNT,
};

struct change {
	struct view_group group; /* from the new snapshot if it exists there, else the old */
	enum side side;          /* the snapshot that `group` is from */
	struct total held[SIDE_COUNT];
};

struct comparison {
	const char *paths[SIDE_COUNT];
	const struct snapshot *snapshots[SIDE_COUNT];
	u32 recounted_layers; /* LAYER_BIT of each layer that comparison_drop_recounted() removed */
};

/*
 * Whether one process's layer cannot be compared between two snapshots, because its tracking
 * restarted or only one snapshot traced it intermittently. A restart discards the layer's sums, and
 * intermittent tracing does not give the size held, so either would look like a real change.
 */
bool layer_was_recounted(const struct process *old, const struct process *new, enum layer layer);
/*
 * Removes from both snapshots the rows of each layer that cannot be compared; see
 * layer_was_recounted(). Returns the LAYER_BIT of each layer that lost rows.
 */
u32 comparison_drop_recounted(struct snapshot *old, struct snapshot *new, bool is_one_watch);

/*
 * Returns a new array of struct change, sorted by layer and then by the sort order, without
 * unchanged groups. Stacks match by their names and lines, whatever the pid. The remaining stacks
 * match if only their folders or line numbers differ, as after a move or an edit. Both snapshots
 * must use the same catalog.
 */
GArray *comparison_changes(const struct comparison *comparison, const struct view_options *options);

struct owner_change {
	/* From the new snapshot if the owner exists there, else from the old one. */
	const struct census_owner *owner;
	s64 host_bytes[SIDE_COUNT], device_bytes[SIDE_COUNT];
};

/*
 * A new array of struct owner_change, the largest change first. Owners match by kind and name,
 * summed over processes. It is empty unless both sides have a census.
 */
GArray *comparison_owners(const struct comparison *comparison, const struct view_options *options);

static inline s64 owner_change_bytes(const struct owner_change *change)
{
	return change->host_bytes[NEW] + change->device_bytes[NEW] - change->host_bytes[OLD] -
	       change->device_bytes[OLD];
}

static inline struct total total_difference(const struct total *held)
{
	return (struct total){held[NEW].bytes - held[OLD].bytes, held[NEW].count - held[OLD].count};
}
