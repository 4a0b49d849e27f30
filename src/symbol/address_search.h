/* Sorts and searches arrays of structs whose first member is a u64 address. */
#pragma once

#include "base/base.h"

static inline int sorted_compare(const void *left, const void *right)
{
	return COMPARE(*(const u64 *)left, *(const u64 *)right);
}

static inline void sorted_by_address(GArray *array)
{
	g_array_sort(array, sorted_compare);
}

/* How many elements have an address of at most `address`. */
static inline u32 sorted_count_up_to(GArray *array, u64 address)
{
	size_t stride = g_array_get_element_size(array);
	u32 low = 0, high = array->len;

	while (low < high) {
		u32 middle = low + (high - low) / 2;

		if (sorted_compare(array->data + middle * stride, &address) <= 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}
