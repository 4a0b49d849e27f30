/* Every way by which a large variable's memory is kept, and the statements that would free it. */
#pragma once

#include "census/tallies.h"

/*
 * Sets `paths` and `release` of the largest of `ranked`, an array of u32. With `searches`, it looks
 * for the other paths to what is shared, which takes about a tenth as long as the census.
 */
void census_find_paths(struct survey *survey, const GArray *ranked, bool searches);
