/* Creates one graph label (a name and flags) for each Python type and each C++ class. */
#pragma once

#include "census/graph.h"
#include "census/target_process.h"

struct labeller {
	struct graph *graph;
	const struct census_subject *subject;
	struct table known;
};

struct labeller labeller_open(struct graph *graph, const struct census_subject *subject);
void labeller_close(struct labeller *labeller);

u32 label_of_type(struct labeller *labeller, const struct python_type *type);
/*
 * Returns the index of the class label for the C++ object at `address`; 0 if there is no object or
 * it has no vtable.
 */
u32 label_of_class(struct labeller *labeller, u64 address);
