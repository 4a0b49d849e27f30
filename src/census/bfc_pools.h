/* Finds the GPU memory pools (BFC allocators) of TensorFlow and JAX, even while they are idle. */
#pragma once

#include "census/graph.h"
#include "census/target_process.h"

/*
 * Adds the pools on each GPU to `subject->caches`, unless that is NULL. It also makes each pool an
 * anchor of the graph. Every tensor leads to its pool, whose tables take 1/32 of the pool's size in
 * host memory, and those must not go to the variable that has the first tensor.
 */
void census_find_bfc_pools(struct census_subject *subject, struct graph *graph);
