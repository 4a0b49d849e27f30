/* Remedies: changes to a job that would make a peak smaller. */
#pragma once

#include "model/snapshot.h"

/*
 * Adds the remedies that follow from the peak's tensor roles to those that the tracker found by
 * replaying its steps, and drops any for which there is no evidence. `census` may be NULL.
 */
void remedies_add(struct snapshot *sample, const struct peak *peak,
		  const struct census_roles *census);
/* Drops the remedies that save little, sorts the rest, and writes their text. */
void remedies_finish(struct snapshot *sample);
/*
 * Adds the remedy for a failure that was caused by a fragmented GPU cache (split segments). It sets
 * the text too, so call it after remedies_finish().
 */
void remedies_add_expandable_segments(struct snapshot *sample, const struct peak *peak);
