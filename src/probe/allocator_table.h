/* The heap allocator functions that we hook. To support another allocator, add rows. */
#pragma once

#include "model/frameworks.h"

struct heap_allocator {
	const char *name;
	const char *marker; /* a symbol that only this allocator has */
};

/* Each of these ends with a row of zeros. */
extern const struct hook_row heap_hooks[];
extern const struct hook_row operator_hooks[];
extern const struct heap_allocator heap_allocators[];
