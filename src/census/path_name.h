/* Writes a chain of nodes, from a root on, as a Python programmer would. */
#pragma once

#include "census/owner_sums.h"

struct path_step {
	u32 position; /* in the chain, of the node that it leads to */
	enum edge_kind kind;
	u32 parent;       /* the node that it starts at */
	gsize start, end; /* of its part of the text */
};

struct path_name {
	const struct namespace
		*root; /* NULL if native code has the first node, and then no more is set */
	GString *text;
	GArray *steps; /* struct path_step: those that a person can type. The text may go on */
};

/*
 * `chain` is an array of u32. One object may have several names for the next, so a path that is in
 * `passed_over` is not used. That is a set of strings, or NULL.
 */
struct path_name path_name_of(struct survey *survey, const GArray *chain, GHashTable *passed_over);
void path_name_clear(struct path_name *name);

typedef struct path_name PathName;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(PathName, path_name_clear)
