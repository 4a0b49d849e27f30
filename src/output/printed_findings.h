/* Remembers what was last said of each finding, so that a log says only what is new. */
#pragma once

#include "model/snapshot.h"

/* A finding may be absent for this long without being said to have ended. */
#define FINDING_LAPSE_S 30.0

enum finding_news {
	NEWS_NONE,
	NEWS_CHANGED, /* its size, rate or forecast has changed much */
	NEWS_NEW,     /* it is new, or has gained a line, a holder or a cause */
};

/* A new array, to be unreferenced. */
GArray *told_findings_new(void);
/* Call it for each finding of each report. What is news is taken to be told from now on. */
enum finding_news told_findings_update(GArray *told, const struct snapshot *snapshot,
				       const struct finding *finding);
/*
 * Forgets those that have been absent for more than `lapse_s`. Returns a new snapshot that has them
 * as its findings, but for incidents and the findings of processes that have ended.
 */
struct snapshot *told_findings_take_ended(GArray *told, double now_s, double lapse_s);
