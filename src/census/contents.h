/*
 * Describes what most of each owner's bytes are, such as "30 tensors, float32[4096, 3072]". A
 * description never includes data values.
 */
#pragma once

#include "census/owner_sums.h"

/* Sets `contents` and `route` of the tallies that have at least `survey.least_bytes`. */
void census_describe_contents(struct survey *survey);
