/*
 * Finds a container's parent (`struct keeper`): the object, class or module that has the container
 * as an attribute.
 */
#pragma once

#include "census/owner_sums.h"

struct keeper {
	char *library; /* the package of its class or a base class; or NULL. Caller frees */
	bool is_users; /* the user defines its class, which may derive from `library`'s */
	bool is_class;
};

/* `node` may be NO_NODE. */
struct keeper census_find_keeper(struct survey *survey, u32 node);
