/* Finds the statements that add items to a variable or remove them, in code that uses its name. */
#pragma once

#include "census/owner_sums.h"

/* A line of user code on the stack of allocations that grow. */
struct growing_line {
	char *file, *function;
	u32 line;
};

/*
 * Sets the holder's `kept_at` and `cleared_at`, or leaves one unchanged if no statement is found.
 * `lines` holds struct growing_line. Strings are copied into `owner`.
 */
void census_find_statements(struct survey *survey, const GArray *lines, struct holder *holder,
			    u32 node, struct snapshot *owner);
