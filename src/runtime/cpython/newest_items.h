/* What a container's newest items are. */
#pragma once

#include "runtime/cpython/heap.h"

struct python_sample {
	char types[96]; /* "Sequential", "int, str"; empty if none could be read */
	/* What an item keeps alive at most, on average. -1 if it may be any amount, as a tensor's.
	 */
	s64 item_bytes;
};

struct python_sample python_sample_newest(struct python_heap *heap,
					  const struct python_object *container);
/* "list", "OrderedDict", "lru_cache": without the module. It lives as long as the heap. */
const char *python_type_label(const struct python_type *type);
