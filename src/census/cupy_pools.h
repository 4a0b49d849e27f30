/* Finds CuPy's memory pools among the Python objects of a census. */
#pragma once

#include "census/owner_sums.h"

/* Adds each pool that holds memory to `subject->caches`, unless that is NULL. */
void census_find_cupy_pools(struct census_subject *subject, const struct graph *graph);
/* Whether most of the GPU memory below a node, in the owner tree, is CuPy's. */
bool census_is_mostly_cupy(const struct survey *survey, u32 node);
/* Adds the owner of a pool's free memory. */
void census_sum_cupy_pool(struct tallies *tallies, const struct census_cache *cache);

/*
 * Returns the statements that give a cache's free memory back to the driver, if it is CuPy's
 * default pool; else NULL. The caller frees them.
 */
char *cupy_release_statements(const struct census_cache *cache);
