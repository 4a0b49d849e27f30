/* The element type and dimensions of a tensor or an array, from any library. */
#pragma once

#include "base/base.h"

#define MAX_SHAPE_DIMENSIONS 8

struct array_shape {
	char element[24]; /* such as "float32" */
	u64 bytes;        /* the size of its own elements; a view may keep more alive */
	u32 dimension_count;
	u64 dimensions[MAX_SHAPE_DIMENSIONS]; /* only the first ones, if there are more */
};
