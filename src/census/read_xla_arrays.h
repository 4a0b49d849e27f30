/* Adds the edges from the arrays of JAX and the tensors of TensorFlow to their data. */
#pragma once

#include "census/walk_private.h"

/*
 * Adds an edge from the current node, which is `object`, to each of its buffers. A buffer that is
 * not on the host gets ORDINAL_OF_NO_POOL, until census_find_bfc_pools() finds its GPU.
 */
void read_xla_array(struct graph_walk *walk, const struct python_object *object);

/* Whether `address` is in an inaccessible mapping or one of a driver, as a GPU's memory is. */
bool is_mapped_for_gpu(const struct graph_walk *walk, u64 address);
/*
 * Whether `address` is inside a JAX array, and not at its start. JAX's client links all its arrays
 * in a list by such pointers, which keep nothing alive.
 */
bool is_inside_jax_array(const struct graph_walk *walk, u64 address);
