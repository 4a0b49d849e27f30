/* Writes the Python statement that breaks one reference path to an owner. */
#pragma once

#include "census/path_name.h"

struct release {
	char *statement; /* caller frees; NULL if the user cannot type such a statement */
	u32 position;    /* the index in `chain` of the node that loses a reference */
	bool empties;    /* the statement instead removes all references from that node */
	gsize name_end;  /* the length of the path's text that names that node */
};

/* Returns whether more than one item of a container on the path leads to the owner. */
typedef bool several_items_test(void *context, u32 node);

/*
 * Returns the statement that breaks the path `name`. Set `is_own_name` if the owner is reported
 * under this path, so that a person would delete it there.
 */
struct release release_for(struct survey *survey, const GArray *chain, const struct path_name *name,
			   bool is_own_name, several_items_test *has_several, void *context);
