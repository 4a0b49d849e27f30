/* Every way by which a large variable's memory is kept, and the statements that would free it. */
#pragma once

#include "census/tallies.h"

/*
 * Sets `paths` and `release` of the largest of `ranked`, an array of u32. To look for the other
 * paths to what is shared takes a tenth as long as the census, so one for growth does that only for
 * graphs.
 */
void census_find_paths(struct survey *survey, const GArray *ranked);
