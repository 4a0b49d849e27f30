/* Estimates sizes, and their errors, for a process so large that only samples of it were read. */
#pragma once

#include "census/owner_sums.h"

/* Sets the graph's `scales`, if it has samples. The tree needs only its parents and its order. */
void census_scale_samples(struct graph *graph, const struct tree *tree);
/* Sets the variance of the estimated bytes in each owner's sum (tally). */
void census_estimate_errors(struct survey *survey);
