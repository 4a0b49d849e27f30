/* Finds the memory that a library maps for an allocator of its own. */
#pragma once

#include "census/target_process.h"

/* A library is listed in the table only if the census can find every live buffer in its pool. */
struct library_pool {
	const char *library; /* a substring of the library's file name */
	const char *package; /* reported as the type of the pool's free memory */
	const char *name;    /* the name under which the pool's free memory is reported */
	const char *release; /* the Python statement that releases the free memory */
};

/* The table ends with an empty row. */
extern const struct library_pool library_pools[];

/* Returns a new array of u32: the indexes of the mappings that belong to the pool. */
GArray *census_find_pool(const struct census_subject *subject, const struct library_pool *pool);
