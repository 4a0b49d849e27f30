/* CPython keeps objects of up to 512 bytes in *pools*, each cut into slots of one size. */
#pragma once

#include "base/remote_memory.h"

#define PYTHON_POOL_HEADER_BYTES 48
#define PYTHON_POOL_HEADER_WORDS (PYTHON_POOL_HEADER_BYTES / 8)
#define PYTHON_MAX_POOL_SLOTS 1024
#define PYTHON_MAX_SLOT_BYTES 512

struct python_pool {
	u32 slot_bytes, slot_count;
	u32 arena;     /* the arena's index; newer arenas usually have higher ones */
	bool has_free; /* some of the first `slot_count` slots are free; `used` says which */
	u64 used[PYTHON_MAX_POOL_SLOTS / 64]; /* a bit for each slot */
};

/* The size of a pool, which is also its alignment. */
u64 python_pool_bytes(u32 minor);
/* False unless a pool of that size starts with these words. It does not fill in `used`. */
bool python_pool_parse(const u64 words[PYTHON_POOL_HEADER_WORDS], u64 pool_bytes,
		       struct python_pool *out);
/* False if there is no pool at `address`. */
bool python_pool_read(const struct remote *from, u64 address, u64 pool_bytes,
		      struct python_pool *out);

static inline bool python_pool_uses(const struct python_pool *pool, u64 slot)
{
	return slot < pool->slot_count && pool->used[slot / 64] >> slot % 64 & 1;
}
