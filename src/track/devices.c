/* Joins a process's GPU books to its code, its hooks and its windows, once a sample. */
#include "track/tracker_private.h"

void devices_describe(struct tracker *tracker G_GNUC_UNUSED, struct tracked *process,
		      bool with_segments G_GNUC_UNUSED, struct snapshot *snapshot)
{
	gpu_tracker_describe(process->gpu, process->state->cache_totals, snapshot);
}
