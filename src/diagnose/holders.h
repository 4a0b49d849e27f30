/* Which of a process's growing variables holds the memory of each cause. */
#pragma once

#include "diagnose/causes.h"

/* What a holder gains where the cause is: on the host, or on devices. UNKNOWN until it is measured.
 */
double holder_rate(const struct holder *holder, const struct cause *cause);
/* How far the rate of its holder is from its own: 0 if they are equal. */
double holder_misfit(const struct cause *cause);
/* The one that fits best, or NULL. One that some of `causes` have already fits less well. */
const struct holder *holder_for(const struct snapshot *sample, const GArray *causes,
				const struct cause *cause);
/* The one that follows the growth best, among those whose items may hide native memory; or NULL. */
const struct holder *holder_by_correlation(const struct snapshot *sample,
					   const struct cause *cause);
/* Gives a kill or a failed allocation the holder that was growing most. */
void incident_match_holder(const struct snapshot *sample, struct finding *finding);
/* Puts those of the findings first. Causes must no longer point to any. */
void holders_sort(struct snapshot *sample);
