/* The Python statement that breaks one path. */
#pragma once

#include "census/path_name.h"

struct release {
	char *statement; /* to be freed; NULL if the user can type none */
	u32 position;    /* in the chain: the reference that it removes leads to this node */
	bool empties;    /* instead it removes all that this node has */
	gsize name_end;  /* the path's text up to here names that node */
};

/* Says of a container on the path whether more of its items than this one lead to the owner. */
typedef bool several_items_test(void *context, u32 node);

/* `is_own_name` says that the path is the owner's name, which is where a person would delete it. */
struct release release_for(struct survey *survey, const GArray *chain, const struct path_name *name,
			   bool is_own_name, several_items_test *has_several, void *context);
