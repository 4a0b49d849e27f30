/* Finds every path that keeps a large variable's memory, and the statements that would free it. */
#pragma once

#include "census/owner_sums.h"

/*
 * Sets `paths` and `release` for the largest owners in `ranked`, an array of u32 tally indexes.
 * Finding all paths to a shared owner takes a tenth as long as the census, so a census that looks
 * for growth does that only for owners that keep an autograd graph.
 */
void census_find_paths(struct survey *survey, const GArray *ranked);
