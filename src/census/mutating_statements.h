/* Finds the statements that put things into a variable and take them out, in code that names it. */
#pragma once

#include "census/owner_sums.h"

/* A line of the user's own on the stack of something that grows. */
struct growing_line {
	char *file, *function;
	u32 line;
};

/* `lines` holds struct growing_line. Strings go to `owner`. What is not found is left as it is. */
void census_find_statements(struct survey *survey, const GArray *lines, struct holder *holder,
			    u32 node, struct snapshot *owner);
