/* Estimates sizes, and their errors, for a process so large that only samples of it were read. */
#pragma once

#include "census/owner_sums.h"

/*
 * If the graph was sampled, sets `graph->scales`: how many objects each node represents. Only the
 * tree's `parents` and `order` are used.
 */
void census_scale_samples(struct graph *graph, const struct tree *tree);
/* Sets the variance of the estimated bytes in each owner's sum (tally). */
void census_estimate_errors(struct survey *survey);
