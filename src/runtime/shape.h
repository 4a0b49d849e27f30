/* The type and dimensions of a tensor or an array, whichever library it is of. */
#pragma once

#include "base/base.h"

#define MAX_SHAPE_DIMENSIONS 8

struct array_shape {
	char element[24]; /* "float32" */
	u64 bytes;        /* of its own elements, which for a view is less than it keeps alive */
	u32 dimension_count;
	u64 dimensions[MAX_SHAPE_DIMENSIONS]; /* the first ones */
};
