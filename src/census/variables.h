/*
 * Chooses the variables to report as owners: the paths that a programmer would delete, which are
 * more specific than a module and less specific than a single buffer.
 */
#pragma once

#include "census/owner_sums.h"

/*
 * One step of a name, such as `.x`, spans at most this many edges: an attribute is in a dict, and a
 * closure's variable is in a cell in a tuple.
 */
#define MAX_HIDDEN_STEPS 3

/* Adds an owner's sum (tally) for each chosen variable, and marks its first node in `of_node`. */
void census_choose_variables(struct survey *survey);

/*
 * Adds to `names`, as new strings, the name of each variable in a namespace that refers to `node`.
 */
void census_name_variables(struct survey *survey, const struct namespace *namespace, u32 node,
			   GPtrArray *names);
/* The name of a module or of a function, to be freed. It is empty if it cannot be read. */
GString *census_name_namespace(struct python_heap *python, const struct namespace *namespace);
