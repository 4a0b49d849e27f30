/* Finds the GPU memory pools (BFC allocators) of TensorFlow and JAX, even while they are idle. */
#pragma once

#include "census/owner_sums.h"

/* The ordinal of a buffer of TensorFlow or JAX, until the pool that has it is found. */
#define ORDINAL_OF_NO_POOL UINT8_MAX

/*
 * Adds the pools on each GPU to `subject->caches`, unless that is NULL. It also makes each pool an
 * anchor of the graph. Every tensor leads to its pool, whose tables take 1/32 of the pool's size in
 * host memory, and those must not go to the variable that has the first tensor.
 *
 * Each buffer in a pool gets that pool's GPU, and the size of its block. A buffer that is in no
 * pool is left with no bytes, since neither its GPU nor a total that includes it is known.
 */
void census_find_bfc_pools(struct census_subject *subject, struct graph *graph);
/* Adds two owners: the pool's free memory, and its blocks in use that no other owner has. */
void census_sum_bfc_pool(struct survey *survey, const struct census_cache *cache);
