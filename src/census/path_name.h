/* Writes a chain of nodes, starting at a root, as a Python expression. */
#pragma once

#include "census/owner_sums.h"

struct path_step {
	u32 position; /* the index in `chain` of the node that the step leads to */
	enum edge_kind kind;
	u32 parent;       /* the node that the step starts at */
	gsize start, end; /* the step's range within the path's text */
};

struct path_name {
	const struct namespace
		*root; /* NULL if native code holds the first node; the rest is then empty */
	GString *text;
	/* struct path_step: the leading steps that a user can type; `text` may have more. */
	GArray *steps;
};

/*
 * `chain` is an array of u32 nodes. An object may refer to the next one under several names, and
 * the paths in `passed_over`, a set of strings or NULL, are not chosen.
 */
struct path_name path_name_of(struct survey *survey, const GArray *chain, GHashTable *passed_over);
void path_name_clear(struct path_name *name);

typedef struct path_name PathName;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(PathName, path_name_clear)
