/* Divides a variable into the parts that the user's code has a name for. */
#pragma once

#include "census/owner_sums.h"

/*
 * The values that share one name: an attribute of each item of a collection, or a local of each
 * suspended call of a function.
 */
struct variable_part {
	char *name; /* such as `__main__.calls[*].audio` or `handle.<locals>.recording` */
	const char *type;
	bool is_local;
	s64 value_count, bytes;
	s64 items;     /* the sum of the values' lengths */
	s64 max_items; /* the sum of their bounds; UNKNOWN unless each has one */
};

/*
 * Returns a new array of struct variable_part. `generators` has the nodes of the process's
 * generators and coroutines, as u32.
 */
GArray *census_list_parts(const struct survey *survey, const struct tally *variable,
			  const GArray *generators);
