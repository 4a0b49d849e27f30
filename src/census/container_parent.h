/* The *keeper* of a container is the object, class or module that has it as an attribute. */
#pragma once

#include "census/owner_sums.h"

struct keeper {
	char *library; /* to be freed: the package that defines it, or a base of it; or NULL */
	bool is_users; /* the user's code defines it, perhaps on a base of that library's */
	bool is_class;
};

/* `node` may be NO_NODE. */
struct keeper census_find_keeper(struct survey *survey, u32 node);
