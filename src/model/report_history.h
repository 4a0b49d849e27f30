/*
 * The series of reports so far, in bounded memory: the latest in full, and summaries of the rest.
 */
#pragma once

#include "model/snapshot.h"

/*
 * A series of reports is a GPtrArray of struct snapshot, oldest first. All but the last keep only
 * the largest rows of each process and layer, the largest sums of the rest by line, and one row
 * with an empty stack for the remainder, so their totals still hold. A copy shares the snapshots
 * and can go to another thread. That empty stack belongs to no catalog.
 */
#define SERIES_CAPACITY 180
/* Each report before the latest keeps this many censuses, and this many owners of each census. */
#define SERIES_CENSUSES 4
#define SERIES_OWNERS 16

GPtrArray *series_new(void);
GPtrArray *series_copy(const GPtrArray *series);
void series_add(GPtrArray *series, const struct snapshot *snapshot);

/* A finding that the latest report no longer has, in the state in which it was last reported. */
struct past_finding {
	const struct finding *finding;
	double from_s, to_s; /* the first and the last report that had it */
};

/*
 * Returns a new array of struct past_finding, most severe kind first. It covers findings about
 * growth, about ranks and about running out of memory.
 */
GArray *series_past_findings(const GPtrArray *series);

static inline const struct snapshot *series_latest(const GPtrArray *series)
{
	return series->len ? series->pdata[series->len - 1] : NULL;
}
