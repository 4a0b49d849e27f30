/* Sums what the items of a collection keep, by the attribute or key through which they keep it. */
#pragma once

#include "census/owner_sums.h"

struct item_attribute {
	char *name; /* such as `__main__.calls[*].audio` */
	const char *type;
	s64 bytes;
	s64 items;     /* the sum of its values' lengths */
	s64 max_items; /* the sum of their bounds; UNKNOWN unless each has one */
};

/*
 * Returns a new array of struct item_attribute. It is empty unless the variable is a collection
 * whose items can all be read.
 */
GArray *census_sum_item_attributes(const struct survey *survey, const struct tally *variable);
