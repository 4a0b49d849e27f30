/* The allocator functions that we hook. Another allocator is more rows. */
#pragma once

#include "base/base.h"
#include "bpf/abi.h"

struct hook_row {
	const char *symbol;
	enum hook_shape shape;
	u8 argument; /* of the size, or of the block that is freed */
	u8 flags;    /* HOOK_RETURN_SITES if it can throw */
};

struct heap_allocator {
	const char *name;
	const char *marker; /* a symbol that only this allocator has */
};

struct framework {
	const char *name;
	const char *libraries[4]; /* prefixes of file names */
	enum source source;
	struct hook_row hooks[5];
};

/* Each of these ends with a row of zeros. */
extern const struct hook_row heap_hooks[];
extern const struct hook_row operator_hooks[];
extern const struct heap_allocator heap_allocators[];
extern const struct framework frameworks[];
