/* Reads the arrays of NumPy 1 and 2 from another process. */
#pragma once

#include "base/remote_memory.h"
#include "runtime/cpython/layout.h"
#include "runtime/shape.h"

#define NUMPY_ARRAY_TYPE "numpy.ndarray"

struct numpy_array {
	struct array_shape shape;
	u64 data;
	u64 base;       /* the Python object whose memory it views, or 0 */
	u64 descriptor; /* the Python object that is its dtype */
	u64 dimensions; /* the address of the block that has its shape and strides */
	bool owns_data;
	bool is_contiguous;
	bool has_objects; /* its elements are references */
};

bool numpy_read_array(const struct remote *from, const struct cpython_layout *layout, u64 object,
		      struct numpy_array *out);
/* Reads a shape from a dtype, and from the address of `dimension_count` sizes. */
bool numpy_read_shape(const struct remote *from, const struct cpython_layout *layout,
		      u64 descriptor, u64 dimensions, u64 dimension_count, struct array_shape *out);
