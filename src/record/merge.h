/* Merges the reports of several machines into one. */
#pragma once

#include "model/snapshot.h"

/* How one recording's pids, host name and times map to the merged report. */
struct merge_source {
	GHashTable *pid_uses; /* shared by all recordings: how many of them have had each pid */
	GHashTable *pids;     /* maps this recording's pids to the merged report's */
	const char *host;
	double start_s; /* when this recording began, on the merged report's clock */
};

/*
 * Appends a copy of each item of `part`. A pid that an earlier recording has is raised by a
 * multiple of 2^22, which no real pid reaches. Returns -E2BIG if that would overflow.
 */
int snapshot_merge(struct snapshot *whole, const struct snapshot *part,
		   struct merge_source *source);
