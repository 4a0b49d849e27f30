/* Finds the GPU memory pools (BFC allocators) of TensorFlow and JAX, even while they are idle. */
#pragma once

#include "census/graph.h"
#include "census/target_process.h"

/* Adds the pools on each GPU to `subject->caches`, unless that is NULL. */
void census_find_bfc_pools(struct census_subject *subject, const struct graph *graph);
