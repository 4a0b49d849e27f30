/*
 * What the diagnosis remembers of one process for --standby: whether its counters have grown, and
 * the causes that were found while it had probes.
 */
#pragma once

#include "model/snapshot.h"

enum counter {
	COUNTER_RESIDENT,
	COUNTER_DEVICES,
	COUNTER_COUNT,
};

struct standby_state {
	/* The high-water mark of each counter, raised only by large gains. */
	double most_bytes[COUNTER_COUNT];
	/* Whether `most_bytes` is set, and whether it is of RSS because no page scan has run yet.
	 */
	bool has_marks, marks_rss;
	double grew_s;     /* when `most_bytes` last rose, or the process got probes */
	double answered_s; /* since when all its growth has had a line and a cause; or 0 */
	double rested_s;   /* when it was last on standby; or 0 */

	GArray *kept; /* the causes from the last time that all growth was explained; or NULL */
	struct snapshot *holders; /* the holders of `kept` */
	double kept_s;
};

/* Frees the kept causes and their holders. */
static inline void standby_state_forget(struct standby_state *standby_state)
{
	g_clear_pointer(&standby_state->kept, g_array_unref);
	g_clear_pointer(&standby_state->holders, snapshot_unref);
}
