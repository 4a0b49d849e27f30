/* The owners that are not variables. */
#pragma once

#include "census/owner_sums.h"
#include "census/resident_sizes.h"

/* Gives every node its tally, by its parent or else by what it is, and sums them. */
void census_sum_nodes(struct survey *survey);
/* Adds tallies for what no node has: free memory that allocators keep, and named mappings. */
void census_sum_rest(struct survey *survey, const struct scales *scales);
