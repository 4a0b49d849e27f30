/* From the samples of a large process to sizes, and their errors. */
#pragma once

#include "census/owner_sums.h"

/* Sets the graph's `scales`, if it has samples. The tree needs only its parents and its order. */
void census_scale_samples(struct graph *graph, const struct tree *tree);
/* Gives each tally the variance of its bytes. */
void census_estimate_errors(struct survey *survey);
