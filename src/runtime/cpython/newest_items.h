/* Samples the newest items of a container, to find their types and their size. */
#pragma once

#include "runtime/cpython/heap.h"

struct python_sample {
	char types[96]; /* such as "int, str"; empty if no item could be read */
	/*
	 * An upper bound on the bytes that an average item keeps alive. -1 if there is no bound, as
	 * for a tensor.
	 */
	s64 item_bytes;
};

struct python_sample python_sample_newest(struct python_heap *heap,
					  const struct python_object *container);
/* The type's name without its module: "list", "OrderedDict". It is valid until the heap closes. */
const char *python_type_label(const struct python_type *type);
