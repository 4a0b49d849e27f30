/* Finds the memory that a library maps for an allocator of its own. */
#pragma once

#include "census/target_process.h"

/* A library gets a row only if the census finds every live buffer in its pool. */
struct library_pool {
	const char *library; /* a part of its file's name */
	const char *package; /* the owner's type */
	const char *name;    /* the owner name for the pool's free memory */
	const char *release; /* the Python statement that releases the free memory */
};

/* The table ends with an empty row. */
extern const struct library_pool library_pools[];

/* A new array of u32: the indexes of the mappings that are the pool's. */
GArray *census_find_pool(const struct census_subject *subject, const struct library_pool *pool);
