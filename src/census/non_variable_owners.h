/* Sums the memory that no Python variable owns. */
#pragma once

#include "census/owner_sums.h"
#include "census/resident_sizes.h"

/* Assigns each node to an owner, by its parent or else by its kind, and sums each owner's bytes. */
void census_sum_nodes(struct survey *survey);
/* Adds owners for memory outside all nodes: allocators' free memory, and named mappings. */
void census_sum_rest(struct survey *survey, const struct scales *scales);
