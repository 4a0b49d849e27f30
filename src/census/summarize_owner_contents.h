/*
 * Describes what most of each owner's bytes are, such as "30 tensors, float32[4096, 3072]". A
 * description never includes data values.
 */
#pragma once

#include "census/owner_sums.h"

/*
 * Sets `contents` and `route` in each owner's sum (tally) that has at least `survey.least_bytes`.
 */
void census_describe_contents(struct survey *survey);
