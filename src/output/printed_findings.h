/* Remembers each finding as it was last printed, so that a log prints only what is new. */
#pragma once

#include "model/snapshot.h"

/* A finding may be absent for this long before it is reported as ended. */
#define FINDING_LAPSE_S 30.0

enum finding_news {
	NEWS_NONE,
	NEWS_CHANGED, /* its size, rate or forecast has changed significantly */
	NEWS_NEW,     /* it is new, or its source line, variable or cause is now known */
};

/* Returns a new array, which the caller frees with g_array_unref(). */
GArray *told_findings_new(void);
/*
 * Call it for each finding of each report. Unless it returns NEWS_NONE, it records the finding as
 * printed.
 */
enum finding_news told_findings_update(GArray *told, const struct snapshot *snapshot,
				       const struct finding *finding);
/*
 * Forgets the findings that have been absent for more than `lapse_s`, and returns them in a new
 * snapshot. That leaves out incidents such as OOM kills, and the findings of ended processes.
 */
struct snapshot *told_findings_take_ended(GArray *told, double now_s, double lapse_s);
