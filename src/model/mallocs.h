/* The allocators that can replace glibc's malloc, and how to make each one return free memory. */
#pragma once

#include "base/base.h"

/* A census has two owners for such an allocator. The call cannot return the one with this name. */
#define FREE_BETWEEN_PREFIX "free between "

enum malloc_id {
	MALLOC_JEMALLOC,
	MALLOC_TCMALLOC,
	MALLOC_MIMALLOC,
	MALLOC_COUNT
};

struct malloc_facts {
	const char *name; /* as in a process's `allocator` */
	/* The function that returns unused pages, its call in C, and the statement for Python. */
	const char *symbol, *call, *release;
	const char *setting; /* the environment that makes it return them sooner by itself */
};

extern const struct malloc_facts mallocs[MALLOC_COUNT];

/* Returns NULL for any other name, and for NULL. */
const struct malloc_facts *malloc_named(const char *name);
