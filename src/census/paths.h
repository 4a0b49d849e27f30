/* Finds every path that keeps a large variable's memory, and the statements that would free it. */
#pragma once

#include "census/owner_sums.h"

/*
 * Sets `paths` and `release` of the largest of `ranked`, an array of u32. The search for other
 * paths to a shared owner takes a tenth as long as the census. So a census that looks for growth
 * makes that search only for owners that keep an autograd graph.
 */
void census_find_paths(struct survey *survey, const GArray *ranked);
