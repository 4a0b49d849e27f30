/* Writes the Python statement that breaks one reference path to an owner. */
#pragma once

#include "census/path_name.h"

struct release {
	char *statement; /* caller frees; NULL if the user cannot type such a statement */
	u32 position;    /* the index in the chain of the node whose reference is removed */
	bool empties;    /* the statement instead removes all references from that node */
	gsize name_end;  /* the path's text up to here names that node */
};

/* Returns whether more than one item of a container on the path leads to the owner. */
typedef bool several_items_test(void *context, u32 node);

/* `is_own_name` says that the path is the owner's name, which is where a person would delete it. */
struct release release_for(struct survey *survey, const GArray *chain, const struct path_name *name,
			   bool is_own_name, several_items_test *has_several, void *context);
