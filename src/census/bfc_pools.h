/* The GPU memory of TensorFlow and JAX, which a census finds even while they are idle. */
#pragma once

#include "census/graph.h"
#include "census/target_process.h"

/* Adds what they have on each GPU to the subject's caches, unless those are NULL. */
void census_find_bfc_pools(struct census_subject *subject, const struct graph *graph);
