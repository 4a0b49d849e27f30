/* Reads where a JAX array's data lies, on the host or on GPUs. */
#pragma once

#include "runtime/cxx/members.h"

/* The name of the Python type of every JAX array. */
#define JAX_ARRAY_TYPE "jaxlib._jax.ArrayImpl"

/*
 * Appends a struct address_range to `buffers` for each shard of the Python object `array`. It
 * appends none for a deleted or donated array, or for a release whose layout is not recognised.
 */
void jax_list_buffers(const struct cxx_reader *reader, struct address_range array, GArray *buffers);
